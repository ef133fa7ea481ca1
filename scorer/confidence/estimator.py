"""The confidence of every label of one taxonomy."""

import torch
from torch import Tensor

from topicstream.scorer.confidence.calibrator import Calibrator
from topicstream.scorer.confidence.features import SIMILARITY_FEATURE_INDEX, SIMILARITY_SCALE, FeatureExtractor
from topicstream.scorer.hierarchy import Hierarchy

# A smaller taxonomy rarely covers its texts, so leading the other labels is no evidence: the score caps the confidence.
_MIN_COMPETITOR_COUNT = 4
# Most calibration texts have one topic, so the calibrator underrates a second one. These values identify one.
_SECOND_TOPIC_MIN_SCORE, _SECOND_TOPIC_MAX_SIMILARITY = 0.7, 0.2


def compute_evidence(scores: Tensor, hierarchy: Hierarchy) -> Tensor:
    """Return the logits on which the labels compete."""
    return hierarchy.resolve_homonyms(scores.logit(eps=1e-6))


def estimate_confidences(
    evidence: Tensor,
    token_counts: Tensor,
    extractor: FeatureExtractor,
    calibrator: Calibrator,
    *,
    keeps_second_topics: bool = True,
) -> Tensor:
    """Return the [text_count, label_count] confidences for the output of `compute_evidence`.

    A label is correct whenever one of its descendants is, so its confidence is at least theirs. A fallback label is
    correct if its parent is and its siblings are not.
    """
    hierarchy = extractor.hierarchy
    if not len(extractor.competitor_indices):
        return torch.ones_like(evidence)
    label_indices, label_features, pair_features = extractor.extract_features(evidence, token_counts)
    confidences = calibrator(label_features, pair_features).sigmoid_()
    scores = evidence.gather(1, label_indices).sigmoid()
    if keeps_second_topics:
        # A high-scoring label that is unrelated to every better one gets at least its score times the best confidence.
        is_related = pair_features[..., SIMILARITY_FEATURE_INDEX] >= SIMILARITY_SCALE * _SECOND_TOPIC_MAX_SIMILARITY
        is_second_topic = ~is_related.tril(-1).any(-1) & (scores >= _SECOND_TOPIC_MIN_SCORE)
        confidences = torch.maximum(confidences, confidences[:, :1] * scores * is_second_topic)
    if len(extractor.competitor_indices) < _MIN_COMPETITOR_COUNT:
        confidences = torch.minimum(confidences, scores)
    confidences = hierarchy.propagate_to_ancestors(confidences, label_indices)
    if len(hierarchy.fallback_indices):
        remainders = hierarchy.gather_fallback_parents(confidences) - hierarchy.reduce_fallback_siblings(confidences)
        confidences[:, hierarchy.fallback_indices] = remainders
    return confidences
