"""Training examples for the calibrator: scored texts, against a whole taxonomy and against random subsets of it."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.schemas.dataset import LabelledDataset
from topicstream.scorer.classifier import Classifier
from topicstream.scorer.confidence.estimator import compute_evidence
from topicstream.scorer.confidence.features import CANDIDATE_COUNT, FeatureExtractor

# Off-topic texts added per text of the dataset. A larger taxonomy has more labels that such a text can match by chance.
_OFF_TOPIC_RATIO, _LARGE_TAXONOMY_OFF_TOPIC_RATIO = 0.6, 0.3
_MAX_SMALL_LABEL_COUNT = 30
# The share of chunks that use a subset of the labels. A vocabulary of many labels provides many distinct taxonomies.
_SUBSET_PROBABILITY, _VOCABULARY_SUBSET_PROBABILITY = 0.4, 0.8
_DOMAIN_SUBSET_PROBABILITY = 0.8
MIN_VOCABULARY_LABEL_COUNT = 1000
_CHUNK_TEXT_COUNT = 50


class Examples(NamedTuple):
    """One row per text, padded to `CANDIDATE_COUNT` candidates."""

    label_features: Tensor
    pair_features: Tensor
    is_candidate: Tensor
    targets: Tensor
    is_off_topic: Tensor


def sample_examples(
    classifier: Classifier, dataset: LabelledDataset, off_topic_texts: Sequence[str], count: int, rng: random.Random
) -> Iterator[Examples]:
    """Score `dataset` and `off_topic_texts` once, and yield about `count` examples from them in chunks."""
    taxonomy, texts = dataset.taxonomy, [*dataset.texts, *off_topic_texts]
    extractor = classifier.prepare(taxonomy).extractor
    assert extractor is not None
    hierarchy = extractor.hierarchy
    device = hierarchy.ranks.device
    inputs = classifier.tokenize_texts(texts, [taxonomy] * len(texts))
    token_counts = torch.tensor([text.count_tokens() for text in inputs], device=device)
    evidence = compute_evidence(torch.from_numpy(classifier.scores(texts, taxonomy)).to(device), hierarchy)
    gold = F.pad(torch.from_numpy(dataset.gold).float(), (0, 0, 0, len(off_topic_texts))).to(device)
    gold = hierarchy.propagate_to_ancestors(gold, torch.arange(gold.shape[1], device=device).expand_as(gold))
    scorable_rows = [row for row, text in enumerate(inputs) if text.is_scorable]
    own_rows = [row for row in scorable_rows if row < len(dataset.texts)]
    off_topic_rows = scorable_rows[len(own_rows) :]

    label_count = len(taxonomy.labels)
    off_topic_ratio = _OFF_TOPIC_RATIO if label_count <= _MAX_SMALL_LABEL_COUNT else _LARGE_TAXONOMY_OFF_TOPIC_RATIO
    is_vocabulary = label_count >= MIN_VOCABULARY_LABEL_COUNT

    for _ in range(math.ceil(count / _CHUNK_TEXT_COUNT) if len(extractor.competitor_indices) else 0):
        label_indices, rows = extractor.competitor_indices, _sample_rows(own_rows, _CHUNK_TEXT_COUNT, rng)
        if rng.random() < (_VOCABULARY_SUBSET_PROBABILITY if is_vocabulary else _SUBSET_PROBABILITY):
            label_indices = hierarchy.lineages[_sample_label_subset(extractor, gold, rng)].unique()
            has_label = gold[:, label_indices].any(1).tolist()
            rows = _sample_rows([row for row in own_rows if has_label[row]], _CHUNK_TEXT_COUNT, rng)
        own_row_count = len(rows)
        rows += _sample_rows(off_topic_rows, off_topic_ratio * own_row_count, rng)
        if rows:
            subset_extractor = replace(extractor, competitor_indices=label_indices)
            indices, label_features, pair_features = subset_extractor.extract_features(
                evidence[rows], token_counts[rows]
            )
            padding = CANDIDATE_COUNT - indices.shape[1]
            yield Examples(
                F.pad(label_features, (0, 0, 0, padding)).cpu(),
                F.pad(pair_features, (0, 0, 0, padding, 0, padding)).cpu(),
                F.pad(torch.ones_like(indices, dtype=torch.bool), (0, padding)).cpu(),
                F.pad(gold[rows].gather(1, indices), (0, padding)).cpu(),
                torch.arange(len(rows)) >= own_row_count,
            )


def _sample_rows(rows: list[int], max_count: float, rng: random.Random) -> list[int]:
    return rng.sample(rows, min(len(rows), round(max_count)))


def _sample_label_subset(extractor: FeatureExtractor, gold: Tensor, rng: random.Random) -> Tensor:
    """Sample a log-uniform number of labels: at random, or from one domain, as the neighbours of a random label.

    Labels that are frequent in `gold` are more likely.
    """
    label_indices = extractor.competitor_indices
    label_count = round(len(label_indices) ** rng.random())
    weights = gold[:, label_indices].sum(0).sqrt().cpu() + 0.3
    generator = torch.Generator().manual_seed(rng.getrandbits(63))
    columns = torch.multinomial(weights, label_count, generator=generator).to(label_indices.device)
    if rng.random() < _DOMAIN_SUBSET_PROBABILITY:
        embeddings = extractor.embeddings[label_indices].float()
        columns = (embeddings @ embeddings[columns[0]]).topk(label_count).indices
    return label_indices[columns]
