"""The calibrator's inputs: how a text's highest-scoring labels compare with each other and with the taxonomy."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from topicstream.scorer.hierarchy import Hierarchy
from topicstream.scorer.models.head import MARGIN_SLOPE

CANDIDATE_COUNT = 12  # per text; any other label has a confidence of 0, unless it is a candidate's ancestor
LABEL_FEATURE_COUNT = 17
PAIR_FEATURE_COUNT = 7
SIMILARITY_FEATURE_INDEX, SIMILARITY_SCALE = 3, 2  # the pair feature that is the scaled similarity of the two labels

_SOFTMAX_SCALE = 1.5
# The variance of a text's logits is shrunk toward this value, with the weight of this many labels.
_PRIOR_VARIANCE, _PRIOR_LABEL_COUNT = 4, 2
_LOGIT_SCALE = 100_000  # logits are quantized for the selection of candidates


class CandidateFeatures(NamedTuple):
    label_indices: Tensor  # [text_count, candidate_count]
    label_features: Tensor  # [text_count, candidate_count, LABEL_FEATURE_COUNT]
    pair_features: Tensor  # [text_count, candidate_count, candidate_count, PAIR_FEATURE_COUNT]


@dataclass(frozen=True)
class FeatureExtractor:
    hierarchy: Hierarchy
    embeddings: Tensor  # [label_count, width] unit vectors, whose dot product is the similarity of two labels
    margins: Tensor  # [label_count]: the margins that `apply_margin` applied to the logits
    competitor_indices: Tensor  # the labels that can be candidates
    is_tuned: bool
    is_supervised: bool

    @cached_property
    def _centroid(self) -> Tensor:
        """The mean embedding. Its norm is high if the labels come from one domain."""
        return self.embeddings[self.competitor_indices].float().mean(0)

    def extract_features(self, logits: Tensor, token_counts: Tensor) -> CandidateFeatures:
        """Compute features from [text_count, label_count] `logits`. The constant factors scale each to about 1."""
        label_count = len(self.competitor_indices)
        # A margin triples the differences between low logits, so it is undone here and becomes a feature instead.
        logits = torch.maximum(logits, logits / MARGIN_SLOPE + self.margins)[:, self.competitor_indices]
        ranks = self.hierarchy.ranks
        sort_keys = torch.add(ranks[self.competitor_indices], (logits * _LOGIT_SCALE).long(), alpha=len(ranks))
        columns = sort_keys.topk(min(CANDIDATE_COUNT, label_count)).indices
        candidate_logits, indices = logits.gather(1, columns), self.competitor_indices[columns]

        embeddings = self.embeddings[indices].float()
        similarity = embeddings @ embeddings.mT
        lineages, parents = self.hierarchy.lineages[indices], self.hierarchy.parents[indices]
        is_ancestor = (lineages[:, :, None] == indices[:, None, :, None]).any(-1)
        is_sibling = (parents[:, :, None] == parents[:, None]) & (parents[:, None] < len(ranks))
        own_logits, other_logits = torch.broadcast_tensors(candidate_logits[:, :, None], candidate_logits[:, None])
        pair_features = [
            own_logits / 4,
            other_logits / 4,
            (other_logits - own_logits).clamp(-4, 4) / 2,
            SIMILARITY_SCALE * similarity,
            is_ancestor,
            is_ancestor.mT,
            is_sibling,
        ]

        variance, mean = torch.var_mean(logits, 1, correction=0, keepdim=True)
        prior_weight = _PRIOR_LABEL_COUNT / (label_count + _PRIOR_LABEL_COUNT)
        deviation = ((1 - prior_weight) * variance + prior_weight * _PRIOR_VARIANCE).sqrt()
        max_logits = candidate_logits[:, :1]
        log_softmax = _SOFTMAX_SCALE * candidate_logits - (_SOFTMAX_SCALE * logits).logsumexp(1, keepdim=True)
        centroid_norm = self._centroid.norm()
        label_features = [
            candidate_logits / 4,
            (candidate_logits - max_logits).clamp(min=-6) / 2,
            (candidate_logits - mean) / deviation / 2,
            log_softmax.clamp(min=-8) / 2,
            self.margins[indices],
            2 * embeddings @ self._centroid,
            2 * (similarity.sum(-1) - 1) / max(1, indices.shape[1] - 1),
            max_logits / 4,
            candidate_logits.mean(1, keepdim=True) / 4,
            mean / 8,
            deviation.log(),
            token_counts.clamp(min=1).log()[:, None] / 3,
            2 * centroid_norm,
            4 * centroid_norm.square(),
            *logits.new_tensor([math.log(label_count) / 3, self.is_tuned, self.is_supervised]),
        ]
        return CandidateFeatures(
            indices, torch.stack(torch.broadcast_tensors(*label_features), -1), torch.stack(pair_features, -1)
        )
