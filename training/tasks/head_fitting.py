"""Fit the bi-encoder's head, so that one threshold works for both small and large taxonomies."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.schemas.dataset import LabelledDataset
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.label_text import LabelText
from topicstream.scorer.models.bi_encoder import BiEncoderModel
from topicstream.scorer.models.head import Head, apply_margin, build_specificity_features
from topicstream.training.datasets.corpus import Article
from topicstream.training.datasets.stemming import stem_word
from topicstream.training.datasets.thesaurus import Thesaurus
from topicstream.training.tasks.prototypes import fit_label_prototypes

STATISTICS_SAMPLE_SIZE = 6000  # articles
PROTOTYPE_SAMPLE_SIZE = 48_000
HELD_OUT_SAMPLE_SIZE = 60_000
_MAX_CANDIDATES = 25  # per text; a label that ranks lower cannot reach the top 5
_MAX_SMALL_TAXONOMY_SIZE = 15
# A higher weight helps tag-like labels, but lowers accuracy on support tickets, whose labels share words.
_LEXICAL_WEIGHT_GRID = (0, 0.025, 0.05)
_F1_TOLERANCE = 0.005
_ACCURACY_WEIGHT = 3  # of top-label accuracy in the objective; F1 has weight 1


@dataclass(frozen=True)
class _CandidateFeatures:
    """The head's inputs for each text's top candidate labels in one dataset. Each tensor is [texts, candidates]."""

    cosine: Tensor
    lexical_overlap: Tensor
    specificity: Tensor
    gold: Tensor
    positive_count: int  # over all labels, not only the candidates
    is_small_taxonomy: bool

    def compute_logits(self, lexical_weight: float, specificity_weight: float, threshold: float) -> Tensor:
        """Compute the head's logits for a slope of 1."""
        return apply_margin(
            self.cosine + lexical_weight * self.lexical_overlap - threshold, specificity_weight * self.specificity
        )

    def compute_objective(self, *parameters: float) -> float:
        """Return weighted top-label accuracy plus micro-F1 of the top 5, for the `parameters` of `compute_logits`."""
        top_k = self.compute_logits(*parameters).topk(min(5, self.gold.shape[1]))
        is_correct, is_selected = self.gold.gather(1, top_k.indices), top_k.values >= 0
        accuracy = is_correct[:, 0].float().mean()
        micro_f1 = 2 * (is_selected & is_correct).sum() / (is_selected.sum() + self.positive_count)
        return float(_ACCURACY_WEIGHT * accuracy + micro_f1)

    def compute_log_loss(self, slope: float, *parameters: float) -> float:
        return float(F.binary_cross_entropy_with_logits(slope * self.compute_logits(*parameters), self.gold.float()))


@torch.inference_mode()
def fit_head(
    model: BiEncoderModel,
    articles: Sequence[Article],
    thesaurus: Thesaurus,
    datasets: Sequence[LabelledDataset],
    seed: int,
) -> Head:
    """Fit the head's tensors on `articles`, and its scalar parameters on labels that training did not use.

    Those are the held-out labels of `articles` and the labels of `datasets`.
    """
    rng = random.Random(seed)
    prototype_sample = _sample_articles(rng, articles, PROTOTYPE_SAMPLE_SIZE)
    label_embeddings, directions = fit_label_prototypes(model, prototype_sample, thesaurus)
    model = replace(
        model, head=replace(model.head, prototype_embeddings=label_embeddings, prototype_directions=directions)
    )
    head = _fit_corpus_statistics(model, _sample_articles(rng, articles, STATISTICS_SAMPLE_SIZE), thesaurus, rng)
    has_small_taxonomy = any(len(dataset.taxonomy.labels) <= _MAX_SMALL_TAXONOMY_SIZE for dataset in datasets)
    held_out_datasets = _build_held_out_datasets(articles, thesaurus, rng, [100] if has_small_taxonomy else [10, 100])
    dataset_features = [_extract_features(model, head, dataset) for dataset in [*held_out_datasets, *datasets]]
    if not dataset_features:
        return head

    parameters = _search_parameters(dataset_features)
    slope, lexical_weight, specificity_weight, threshold = torch.tensor(
        [_search_slope(dataset_features, parameters), *parameters], dtype=torch.float32
    )
    return replace(
        head, slope=slope, lexical_weight=lexical_weight, specificity_weight=specificity_weight, threshold=threshold
    )


def _sample_articles(rng: random.Random, articles: Sequence[Article], sample_size: int) -> list[Article]:
    """Sample at most `sample_size` of `articles`, with an equal quota for each corpus."""
    corpora: dict[int, list[Article]] = {}
    for article in articles:
        corpora.setdefault(article.corpus_index, []).append(article)
    quota = sample_size // len(corpora)
    return [article for corpus in corpora.values() for article in rng.sample(corpus, min(len(corpus), quota))]


def _search_parameters(dataset_features: Sequence[_CandidateFeatures]) -> tuple[float, ...]:
    """Find (lexical_weight, specificity_weight, threshold) by grid search over `dataset_features`."""
    # Small and large taxonomies have different optimal thresholds, so the two groups get equal total weight.
    group_sizes = Counter(features.is_small_taxonomy for features in dataset_features)
    weighted_features = [(features, 1 / group_sizes[features.is_small_taxonomy]) for features in dataset_features]
    objectives = {
        point: sum(weight * features.compute_objective(*point) for features, weight in weighted_features)
        / len(group_sizes)
        for point in product(_LEXICAL_WEIGHT_GRID, np.arange(6) / 5, np.arange(10, 41) / 100)
    }
    best_point = max(objectives, key=objectives.__getitem__)
    # F1 is flat near its maximum. The highest threshold within `_F1_TOLERANCE` gives off-topic texts far fewer topics.
    min_objective = objectives[best_point] - _F1_TOLERANCE
    return max(point for point in objectives if point[:2] == best_point[:2] and objectives[point] >= min_objective)


def _search_slope(dataset_features: Sequence[_CandidateFeatures], parameters: Sequence[float]) -> int:
    """Find the slope with the lowest log loss, given the `parameters` from `_search_parameters`.

    Small taxonomies are preferred: with hundreds of labels the gold labels are incomplete, which biases the slope down.
    """
    selected = [features for features in dataset_features if features.is_small_taxonomy] or dataset_features
    return min(
        range(4, 41), key=lambda slope: sum(features.compute_log_loss(slope, *parameters) for features in selected)
    )


def _fit_corpus_statistics(
    model: BiEncoderModel, articles: Sequence[Article], thesaurus: Thesaurus, rng: random.Random
) -> Head:
    """Return `model.head` with the stem table, IDF, mean label and specificity coefficients fitted on `articles`."""
    stem_ids, first_id_by_stem = model.head.stem_ids.clone(), dict[str, int]()
    for token, token_id in sorted(model.tokenizer.tokenizer.get_vocab().items(), key=lambda item: item[1]):
        stem_ids[token_id] = first_id_by_stem.setdefault(token if token.startswith("#") else stem_word(token), token_id)
    text_ids = [ids[:64] for ids in model.tokenizer.encode_texts([article.text for article in articles])]
    document_frequency = torch.cat([stem_ids[ids].unique() for ids in text_ids]).bincount(minlength=len(stem_ids))
    head = replace(model.head, stem_ids=stem_ids, stem_idf=((len(text_ids) + 2) / (document_frequency + 1)).log())

    pairs = [
        (text_index, name)
        for text_index, article in enumerate(articles)
        for name in thesaurus.sample_names(rng, thesaurus.extract_topics(article))
    ]
    if not pairs:
        return head
    name_counts = Counter(name for _, name in pairs)
    index_by_name = {name: index for index, name in enumerate(name_counts)}
    text_indices, label_indices = [text_index for text_index, _ in pairs], [index_by_name[name] for _, name in pairs]
    label_embeddings = model.encode_labels([LabelText(name) for name in name_counts])
    text_embeddings = model.encode([model.tokenizer.add_special_tokens(ids) for ids in text_ids]).cpu()

    # Ridge regression from a label's features to its cosine similarity with its texts. Each pair is weighted by
    # count ** -0.5, so that frequent labels do not dominate.
    token_counts = list(map(len, model.tokenizer.encode_texts(list(name_counts))))
    features = build_specificity_features(label_embeddings, token_counts)[label_indices]
    weighted_features = features * torch.tensor([name_counts[name] ** -0.5 for _, name in pairs])[:, None]
    cosines = (text_embeddings[text_indices] * label_embeddings[label_indices]).sum(1)
    ridge_penalty = 3 * torch.eye(features.shape[1])
    coefficients = torch.linalg.solve(
        features.T @ weighted_features + ridge_penalty, weighted_features.T @ (cosines - cosines.mean())
    )
    return replace(
        head, mean_label_embedding=label_embeddings[label_indices].mean(0), specificity_coefficients=coefficients
    )


def _build_held_out_datasets(
    articles: Sequence[Article], thesaurus: Thesaurus, rng: random.Random, label_counts: Sequence[int]
) -> list[LabelledDataset]:
    """Build a dataset of about 1,000 texts for each of `label_counts`, from the most frequent held-out labels.

    Return an empty list if `articles` has fewer than 10 held-out labels.
    """
    sample = rng.sample(articles, min(len(articles), HELD_OUT_SAMPLE_SIZE))
    sample_topics = [thesaurus.extract_topics(article) for article in sample]
    indices_by_name: dict[str, list[int]] = {}
    for index, topics in enumerate(sample_topics):
        for name in dict.fromkeys(topics.categories + topics.concepts):
            if thesaurus.is_held_out(name) and " > " not in name:
                indices_by_name.setdefault(name, []).append(index)
    names_by_frequency = sorted(indices_by_name, key=lambda name: -len(indices_by_name[name]))
    if len(names_by_frequency) < 10:
        return []
    datasets = []
    for label_count in label_counts:
        names = names_by_frequency[:label_count]
        indices = sorted({index for name in names for index in indices_by_name[name][: 1000 // label_count]})
        positive_name_sets = (thesaurus.get_positive_names(sample_topics[index]) for index in indices)
        gold = np.array([[name in positive_names for name in names] for positive_names in positive_name_sets])
        texts = [sample[index].text[:400] for index in indices]
        datasets.append(LabelledDataset("held out", Taxonomy(labels=names), texts, gold, has_none_class=False))
    return datasets


def _extract_features(model: BiEncoderModel, head: Head, dataset: LabelledDataset) -> _CandidateFeatures:
    """Score `dataset` with the scalar parameters of `head` set to 0 or 1, which yields each feature unscaled."""
    tokenized_texts = model.tokenize_texts(dataset.texts)
    zero, one = torch.tensor([0.0, 1.0])
    unscaled_model = replace(
        model, head=replace(head, slope=one, lexical_weight=zero, specificity_weight=one, threshold=zero)
    )
    labels = unscaled_model.compile(dataset.taxonomy)
    cosine = unscaled_model.compute_logits(model.encode_windows(tokenized_texts), tokenized_texts, labels)[1].cpu()
    lexical_overlap = labels.lexical_matcher.compute_overlap(tokenized_texts).cpu()
    specificity, gold = labels.margins.cpu(), torch.from_numpy(dataset.gold)
    label_count = len(specificity)
    candidate_indices = (cosine + 0.05 * lexical_overlap).topk(min(_MAX_CANDIDATES, label_count)).indices
    return _CandidateFeatures(
        cosine=cosine.gather(1, candidate_indices),
        lexical_overlap=lexical_overlap.gather(1, candidate_indices),
        specificity=specificity[candidate_indices],
        gold=gold.gather(1, candidate_indices),
        positive_count=int(gold.sum()),
        is_small_taxonomy=label_count <= _MAX_SMALL_TAXONOMY_SIZE,
    )
