"""The cascade (te-wiki-cascade): the bi-encoder scores every label, and the cross-encoder rescores the high scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.models.base import Model
from topicstream.scorer.models.bi_encoder import BiEncoderModel, CompiledLabels
from topicstream.scorer.models.cross_encoder import CrossEncoderModel, TokenizedHypotheses
from topicstream.scorer.tokenization import TokenizedText

# Candidates are selected by a threshold instead of top-k, so that a score does not depend on the other labels.
# The weight of the cross-encoder's logit rises linearly from 0 at RESCORE_THRESHOLD to CROSS_ENCODER_WEIGHT at
# FULL_WEIGHT_THRESHOLD. The score is therefore continuous, and a rounding error near the threshold stays small.
RESCORE_THRESHOLD = 0.4
FULL_WEIGHT_THRESHOLD = 0.5
CROSS_ENCODER_WEIGHT = 0.5


@dataclass(frozen=True)
class CompiledCascade:
    labels: CompiledLabels
    hypotheses: TokenizedHypotheses

    @property
    def nbytes(self) -> int:
        return self.labels.nbytes + self.hypotheses.nbytes

    @property
    def label_embeddings(self) -> Tensor:
        return self.labels.label_embeddings


class CascadeModel:
    """Combines two models that both use BERT's uncased vocabulary, so that each text is tokenized once.

    Only the bi-encoder scores exclusions: it is the more accurate at that, and an excluded text is not rescored.
    """

    def __init__(self, name: str, bi_encoder: BiEncoderModel, cross_encoder: CrossEncoderModel) -> None:
        self.name = name
        self.device = bi_encoder.device
        self.calibrator = bi_encoder.calibrator
        self.languages = bi_encoder.languages
        self.bi_encoder = bi_encoder
        self.cross_encoder = cross_encoder

    def compile(self, taxonomy: Taxonomy) -> CompiledCascade:
        return CompiledCascade(self.bi_encoder.compile(taxonomy), self.cross_encoder.compile(taxonomy))

    def tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        return self.bi_encoder.tokenize_texts(texts)

    def score(self, groups: Sequence[tuple[Sequence[TokenizedText], CompiledCascade]]) -> list[Tensor]:
        group_scores = self.bi_encoder.score([(texts, compiled.labels) for texts, compiled in groups])
        group_candidates = [(scores > RESCORE_THRESHOLD).nonzero() for scores in group_scores]
        pairs = [
            (texts[text_index], compiled.hypotheses.by_label[label_index])
            for (texts, compiled), candidates in zip(groups, group_candidates, strict=True)
            for text_index, label_index in candidates.tolist()
        ]
        if pairs:
            group_logits = self.cross_encoder.compute_logits(pairs).split(list(map(len, group_candidates)))
            for scores, candidates, logits in zip(group_scores, group_candidates, group_logits, strict=True):
                indices = candidates.unbind(1)
                ramp = (scores[indices] - RESCORE_THRESHOLD) / (FULL_WEIGHT_THRESHOLD - RESCORE_THRESHOLD)
                weights = CROSS_ENCODER_WEIGHT * ramp.clamp(max=1)
                scores[indices] = torch.lerp(scores[indices].logit(eps=1e-7), logits, weights).sigmoid()
        return group_scores

    def estimate_cost(self, token_count: int, label_count: int) -> float:
        rescoring_cost = self.cross_encoder.estimate_cost(token_count, 1 + label_count // 100)
        return self.bi_encoder.estimate_cost(token_count, label_count) + rescoring_cost


def get_bi_encoder(model: Model[Any]) -> BiEncoderModel | None:
    """Return the bi-encoder that `model` is or contains, if any. Only a bi-encoder supports tuning."""
    candidate = model.bi_encoder if isinstance(model, CascadeModel) else model
    return candidate if isinstance(candidate, BiEncoderModel) else None
