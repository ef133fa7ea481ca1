"""The TE-Wiki objective: an article entails each of its labels, and does not entail one randomly sampled label."""

import math
import random
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import accumulate
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicstream.schemas.dataset import LabelledDataset
from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.encoders.bert import PairEncoder
from topicstream.scorer.encoders.packed import run_packed
from topicstream.scorer.label_text import normalize_label_name
from topicstream.scorer.models.cross_encoder import ENTAILMENT_INDEX, NOT_ENTAILMENT_INDEX
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.tokenization import WindowTokenizer
from topicstream.training.datasets.corpus import Article
from topicstream.training.datasets.stemming import has_any_stem
from topicstream.training.recipes import Recipe
from topicstream.training.tasks.base import Task

# Balanced sampling trains with prior odds of 1:1. Calibration shifts them to this many negatives per positive.
NEGATIVE_PRIOR_ODDS = 4

Pair = tuple[str, str, int]  # text, label, target class index


def build_pairs(articles: Sequence[Article], rng: random.Random) -> list[Pair]:
    """Build a positive pair for each label of each article, and one negative pair per article, sampled with `rng`."""
    labels = sorted({label for article in articles for label in article.labels})
    pairs = []
    for article in articles:
        pairs += [(article.text, label, ENTAILMENT_INDEX) for label in article.labels]
        if 0 < len(article.labels) < len(labels):
            while (negative_label := rng.choice(labels)) in article.labels:
                pass
            pairs.append((article.text, negative_label, NOT_ENTAILMENT_INDEX))
    if len({target for _, _, target in pairs}) < 2:
        raise TopicstreamError(
            "Training needs texts with labels, and a label that does not apply to all of them "
            f"(texts: {len(articles):,}, distinct labels: {len(labels):,})."
        )
    return pairs


def compute_balanced_weights(pairs: Sequence[Pair]) -> list[float]:
    """Compute sampling weights for `pairs` that make each label positive and negative equally often.

    The label alone then does not predict the target. Its total weight grows with the square root of its article count.
    """
    counts = Counter((label, target) for _, label, target in pairs)
    return [counts[label, ENTAILMENT_INDEX] ** 0.5 / counts[label, target] for _, label, target in pairs]


class EntailmentTask(Task):
    def __init__(
        self,
        articles: Sequence[Article],
        backbone: Checkpoint,
        recipe: Recipe,
        seed: int,
        excluded_stems: Set[str] = frozenset(),
    ) -> None:
        super().__init__()
        articles = [
            replace(article, labels=tuple(label for label in article.labels if not has_any_stem(label, excluded_stems)))
            for article in articles
        ]
        self.pairs = build_pairs(articles, random.Random(seed))
        self.cumulative_weights = (
            list(accumulate(compute_balanced_weights(self.pairs))) if recipe.balanced_sampling else None
        )
        self.tokenizer = WindowTokenizer(backbone.load_tokenizer())
        self.max_tokens = recipe.max_tokens
        self.network = network = PairEncoder(backbone.load_bert_config(), recipe.dropout)
        network.load_state_dict(backbone.load_state_dict(), strict=False)
        nn.init.normal_(network.classifier.weight, std=0.02)
        if recipe.lora_rank:
            self.inject_lora(recipe.lora_rank)
            network.pooler.requires_grad_()
            network.classifier.requires_grad_()

    @override
    def forward(self, rng: random.Random, batch_size: int) -> Tensor:
        batch = rng.choices(self.pairs, cum_weights=self.cumulative_weights, k=batch_size)
        texts, labels, targets = zip(*batch, strict=True)
        label_names = [normalize_label_name(label, self.tokenizer.is_word) for label in labels]
        inputs = [
            self.tokenizer.build_pair_input(
                text_ids[: max(1, self.max_tokens - len(label_ids) - 3)], label_ids[: self.max_tokens]
            )
            for text_ids, label_ids in zip(
                self.tokenizer.encode_texts(texts), self.tokenizer.encode_texts(label_names), strict=True
            )
        ]
        sequences, second_segment_starts = zip(*inputs, strict=True)
        logits = run_packed(self.network, sequences, second_segment_starts)
        return F.cross_entropy(logits, torch.tensor(targets, device=self.device))

    @override
    def calibrate_delta(self, delta: dict[str, Tensor], datasets: Sequence[LabelledDataset]) -> dict[str, Tensor]:
        if self.cumulative_weights:
            delta["classifier.bias"][NOT_ENTAILMENT_INDEX] += math.log(NEGATIVE_PRIOR_ODDS)
        return delta
