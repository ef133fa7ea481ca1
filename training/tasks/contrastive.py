"""The te-wiki-fast objective: contrastive learning of text and label embeddings, with in-batch negatives.

A frozen copy of the backbone is the distillation teacher, which preserves accuracy on topics outside the corpus.
"""

import copy
import random
import re
from collections.abc import Sequence, Set
from functools import lru_cache
from typing import override

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.schemas.dataset import LabelledDataset
from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.batching import TokenIds
from topicstream.scorer.encoders.bert import TextEncoder
from topicstream.scorer.encoders.packed import TorchRunner, run_packed
from topicstream.scorer.models.bi_encoder import BiEncoderModel
from topicstream.scorer.models.head import Head
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.storage.model_directory import merge_delta
from topicstream.scorer.tokenization import WindowTokenizer
from topicstream.training.datasets.corpus import Article
from topicstream.training.datasets.thesaurus import ArticleTopics, Thesaurus
from topicstream.training.recipes import Recipe
from topicstream.training.tasks.base import Task
from topicstream.training.tasks.head_fitting import fit_head

CONTRASTIVE_INVERSE_TEMPERATURE = 12
DISTILLATION_INVERSE_TEMPERATURE = 20
LABEL_TO_TEXT_LOSS_WEIGHT = 0.5  # the text-to-label loss has weight 1
DRIFT_LOSS_WEIGHT = 5  # of the cosine distance between the student's and the teacher's embeddings
MAX_LABEL_TOKENS = 30

Example = tuple[Article, ArticleTopics]


class ContrastiveTask(Task):
    label_prefix = "topic: "

    def __init__(
        self,
        articles: Sequence[Article],
        backbone: Checkpoint,
        recipe: Recipe,
        seed: int,
        excluded_stems: Set[str] = frozenset(),
    ) -> None:
        super().__init__()
        self.articles, self.backbone, self.seed = articles, backbone, seed
        self.tokenizer = WindowTokenizer(backbone.load_tokenizer())
        self.thesaurus = Thesaurus(self.tokenizer.is_word, excluded_stems)
        self.max_tokens = recipe.max_tokens
        examples_by_corpus: dict[int, list[Example]] = {}
        for article in articles:
            topics = self.thesaurus.extract_topics(article)
            if topics.concepts or topics.categories:
                examples_by_corpus.setdefault(article.corpus_index, []).append((article, topics))
        if not examples_by_corpus:
            raise TopicstreamError(
                f"Training needs texts with labels, but none of the {len(articles):,} texts has a label or category."
            )
        self.corpora = list(examples_by_corpus.values())
        self.network = TextEncoder(backbone.load_bert_config(), recipe.dropout)
        self.network.load_state_dict(backbone.load_state_dict(), strict=False)
        self.teacher = copy.deepcopy(self.network).requires_grad_(False)
        if recipe.lora_rank:
            self.inject_lora(recipe.lora_rank)
        self._tokenize_label = lru_cache(200_000)(self._tokenize_label_uncached)

    @override
    def forward(self, rng: random.Random, batch_size: int) -> Tensor:
        examples = self._sample_examples(rng, batch_size)
        text_ids = [
            self.tokenizer.add_special_tokens(ids[: self.max_tokens - 2 if rng.random() < 0.7 else rng.randint(12, 40)])
            for ids in self.tokenizer.encode_texts([article.text for article, _ in examples])
        ]
        label_names, sampled_mask, positive_mask = self._sample_labels(rng, examples)
        pseudo_labels = [_sample_phrase(rng, article.text) for article, _ in examples]
        split_sizes = [batch_size, len(label_names), batch_size]
        label_ids = [self._tokenize_label(self.label_prefix + name) for name in label_names + pseudo_labels]
        texts, labels, phrases = run_packed(self.network, text_ids + label_ids).split(split_sizes)
        with torch.no_grad():
            label_ids = [self._tokenize_label(name) for name in label_names + pseudo_labels]
            teacher_embeddings = run_packed(self.teacher, text_ids + label_ids)
            teacher_texts, teacher_labels, teacher_phrases = teacher_embeddings.split(split_sizes)

        with torch.autocast(self.device.type, enabled=False):
            # A label that the teacher ranks above a text's sampled labels is usually a false negative, so it is masked.
            teacher_similarity = teacher_texts @ teacher_labels.T
            max_sampled_similarity = teacher_similarity.masked_fill(~sampled_mask, -1).amax(1, keepdim=True)
            positive_mask = positive_mask | (teacher_similarity > max_sampled_similarity.clamp(min=0.25))
            contrastive_loss = _compute_contrastive_loss(texts, labels, sampled_mask, positive_mask)
            distillation_loss = _compute_distillation_loss(texts, phrases, teacher_texts, teacher_phrases)
            drift_loss = 2 - (texts * teacher_texts).sum(1).mean() - (phrases * teacher_phrases).sum(1).mean()
            loss: Tensor = contrastive_loss + distillation_loss + DRIFT_LOSS_WEIGHT * drift_loss
        return loss

    @override
    def calibrate_delta(self, delta: dict[str, Tensor], datasets: Sequence[LabelledDataset]) -> dict[str, Tensor]:
        config = self.network.config
        network = TextEncoder.from_state_dict(merge_delta(self.backbone.load_state_dict(), delta), config)
        encoder, default_head = TorchRunner(network, self.device), Head.from_state_dict({}, config)
        model = BiEncoderModel("", self.device, self.tokenizer, encoder, default_head, self.label_prefix)
        return delta | fit_head(model, self.articles, self.thesaurus, datasets, self.seed).to_state_dict()

    def _tokenize_label_uncached(self, name: str) -> TokenIds:
        return self.tokenizer.add_special_tokens(self.tokenizer.encode_texts([name])[0][:MAX_LABEL_TOKENS])

    def _sample_examples(self, rng: random.Random, batch_size: int) -> list[Example]:
        """Sample `batch_size` examples, weighting each corpus by the square root of its size.

        Half of the batches come from a single corpus, so that a text's style does not predict its labels.
        """
        weights = [len(corpus) ** 0.5 for corpus in self.corpora]
        if rng.random() < 0.5:
            return rng.choices(rng.choices(self.corpora, weights)[0], k=batch_size)
        return [rng.choice(corpus) for corpus in rng.choices(self.corpora, weights, k=batch_size)]

    def _sample_labels(self, rng: random.Random, examples: Sequence[Example]) -> tuple[list[str], Tensor, Tensor]:
        """Sample label names for `examples`, and return the distinct names with two [texts, names] masks.

        The first mask selects the names sampled for each text. The second selects every name that applies to it.
        """
        column_by_name: dict[str, int] = {}
        sampled_names = [self.thesaurus.sample_names(rng, topics) for _, topics in examples]
        for names in sampled_names:
            for name in names:
                column_by_name.setdefault(name, len(column_by_name))
        sampled_mask, positive_mask = np.zeros((2, len(examples), len(column_by_name)), bool)
        for row, ((_, topics), names) in enumerate(zip(examples, sampled_names, strict=True)):
            sampled_mask[row, [column_by_name[name] for name in names]] = True
            positive_names = self.thesaurus.get_positive_names(topics)
            positive_mask[row, [column_by_name[name] for name in positive_names if name in column_by_name]] = True
        return (
            list(column_by_name),
            torch.from_numpy(sampled_mask).to(self.device),
            torch.from_numpy(sampled_mask | positive_mask).to(self.device),
        )


def _sample_phrase(rng: random.Random, text: str) -> str:
    """Sample 1 to 4 consecutive words from the start of `text`, as a pseudo-label for topics outside the corpus."""
    words = re.findall(r"[^\W\d_]{2,}", text[:300].lower())
    word_count = rng.randint(1, 4)
    start = rng.randrange(max(1, len(words) - word_count + 1))
    return " ".join(words[start : start + word_count])


def _compute_contrastive_loss(texts: Tensor, labels: Tensor, sampled_mask: Tensor, positive_mask: Tensor) -> Tensor:
    """Average the two-way InfoNCE loss over `sampled_mask`. Pairs in `positive_mask` are not used as negatives."""
    logits = CONTRASTIVE_INVERSE_TEMPERATURE * texts @ labels.T
    negative_logits = logits.masked_fill(positive_mask, -1e4)
    losses = F.softplus(negative_logits.logsumexp(1, keepdim=True) - logits)
    losses = losses + LABEL_TO_TEXT_LOSS_WEIGHT * F.softplus(negative_logits.logsumexp(0, keepdim=True) - logits)
    return (losses * sampled_mask).sum() / sampled_mask.sum().clamp(min=1)


def _compute_distillation_loss(
    texts: Tensor, phrases: Tensor, teacher_texts: Tensor, teacher_phrases: Tensor
) -> Tensor:
    """Sum the KL divergences from the teacher's text-to-phrase, phrase-to-text and text-to-text distributions."""
    similarity, teacher_similarity = texts @ phrases.T, teacher_texts @ teacher_phrases.T
    diagonal_mask = 100 * torch.eye(len(texts), device=texts.device)
    return (
        _compute_kl_divergence(similarity, teacher_similarity)
        + _compute_kl_divergence(similarity.T, teacher_similarity.T)
        + _compute_kl_divergence(texts @ texts.T - diagonal_mask, teacher_texts @ teacher_texts.T - diagonal_mask)
    )


def _compute_kl_divergence(student_similarity: Tensor, teacher_similarity: Tensor) -> Tensor:
    return F.kl_div(
        (DISTILLATION_INVERSE_TEMPERATURE * student_similarity).log_softmax(1),
        (DISTILLATION_INVERSE_TEMPERATURE * teacher_similarity).log_softmax(1),
        log_target=True,
        reduction="batchmean",
    )
