"""Selection of topics from scores and confidences. Every interface uses it, and it runs on the model's device."""

import torch
from torch import Tensor

from topicstream.schemas.events import Topic
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.hierarchy import Hierarchy

SCORE_SCALE = 1_000_000  # scores and confidences are published, and compared, with six decimal places


class TopicSelector:
    """Applies a taxonomy's `mode`, `min_confidence`, thresholds, fallback labels, `max_depth` and `max_topics`."""

    def __init__(self, taxonomy: Taxonomy, hierarchy: Hierarchy, default_min_confidence: float) -> None:
        labels, device = taxonomy.labels, hierarchy.ranks.device
        self.taxonomy_version = taxonomy.version
        self._hierarchy = hierarchy
        self._is_single_label = taxonomy.mode == "single"
        self._requires_confidence = taxonomy.min_confidence is not None
        self._max_depth = taxonomy.max_depth
        self.top_k = 1 if self._is_single_label else min(taxonomy.max_topics, len(labels))
        self._topic_fields = [(label.id, label.name, taxonomy.paths[label.id]) for label in labels]
        self.criteria = [taxonomy.get_criteria(label, default_min_confidence) for label in labels]
        minimums = _quantize(torch.tensor(self.criteria, dtype=torch.float64)).to(device)
        self._min_scores, self._min_confidences = minimums.T.contiguous()
        self._is_reportable = hierarchy.depths <= (taxonomy.max_depth or hierarchy.depths)
        self.nbytes = sum(500 + len(label.id) + len(label.name) for label in labels)

    def select_top_k(self, scores: Tensor, evidence: Tensor, confidences: Tensor) -> Tensor:
        """Return [text_count, top_k, 3] integers: (label index or -1, score, confidence), by descending score."""
        hierarchy = self._hierarchy
        scores, confidences = _quantize(scores), _quantize(confidences)
        meets_threshold = scores >= self._min_scores
        is_selected = meets_threshold & (confidences >= self._min_confidences)
        if len(hierarchy.fallback_indices):
            is_fallback_selected = self._select_fallbacks(is_selected) & meets_threshold[:, hierarchy.fallback_indices]
            is_selected[:, hierarchy.fallback_indices] = is_fallback_selected
            meets_threshold[:, hierarchy.fallback_indices] = is_fallback_selected
        priorities = scores
        if self._is_single_label:
            is_selected = is_selected if self._requires_confidence else meets_threshold
            priorities = self._prioritize_single_label(scores, evidence, is_selected)
        # Adding the rank to the priority lets one `topk` call break ties by id.
        keys = torch.add(hierarchy.ranks, priorities, alpha=len(hierarchy.ranks))
        top_keys, indices = keys.masked_fill_(~(is_selected & self._is_reportable), -1).topk(self.top_k)
        return torch.stack(
            [indices.masked_fill(top_keys < 0, -1), scores.gather(1, indices), confidences.gather(1, indices)], -1
        )

    def decode_topics(self, selections: list[list[int]]) -> list[Topic]:
        """Convert `selections`, one text's entry in the output of `select_top_k`, to topics."""
        topics = []
        for label_index, score, confidence in selections:
            if label_index < 0:
                break
            label_id, name, path = self._topic_fields[label_index]
            topics.append(Topic(label_id, name, score / SCORE_SCALE, list(path), confidence / SCORE_SCALE))
        return topics

    def _select_fallbacks(self, is_selected: Tensor) -> Tensor:
        """Return, for each fallback label, whether its parent, if any, is a topic and no label below that parent is."""
        hierarchy = self._hierarchy
        flags = (is_selected & self._is_reportable).int().index_fill_(1, hierarchy.fallback_indices, 0)
        # With thresholds, a sibling's descendant can be a topic although the sibling is not.
        sibling_flags = hierarchy.reduce_fallback_siblings(hierarchy.reduce_subtrees(flags))
        return hierarchy.gather_fallback_parents(flags) > sibling_flags

    def _prioritize_single_label(self, scores: Tensor, evidence: Tensor, is_selected: Tensor) -> Tensor:
        """Rank the selected labels by their quantized `scores`, or by `evidence` if they share a name.

        A label at `max_depth` takes the best priority in its subtree. A fallback label outranks its parent's subtree.
        """
        hierarchy = self._hierarchy
        fallback_indices, homonym_indices = hierarchy.fallback_indices, hierarchy.homonym_indices
        priorities = scores.index_copy(1, homonym_indices, _quantize(evidence[:, homonym_indices].sigmoid()))
        if not self._max_depth and not len(fallback_indices):
            return priorities
        # Regular labels get even priorities, so that a fallback label cannot tie with one.
        priorities.mul_(2 * is_selected).index_fill_(1, fallback_indices, 0)
        subtree_priorities = hierarchy.reduce_subtrees(priorities)
        if self._max_depth:
            priorities = subtree_priorities.where(hierarchy.depths == self._max_depth, priorities)
        priorities[:, fallback_indices] = hierarchy.gather_fallback_parents(subtree_priorities, 2 * SCORE_SCALE) + 1
        return priorities


def _quantize(probabilities: Tensor) -> Tensor:
    return (probabilities * SCORE_SCALE).round_().long()
