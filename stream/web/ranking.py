"""Ranks a taxonomy's labels by score, including the labels that were not selected as topics."""

import heapq
from collections.abc import Sequence

from topicstream.schemas.events import Topic
from topicstream.schemas.taxonomy import SelectionCriteria, Taxonomy
from topicstream.stream.web.messages import RankedLabel

_DECIMAL_PLACES = 6


def rank_labels(
    taxonomy: Taxonomy,
    criteria: Sequence[SelectionCriteria],
    scores: Sequence[float],
    confidences: Sequence[float],
    topics: Sequence[Topic],
    top_k: int,
) -> list[RankedLabel]:
    """Return the `top_k` labels of `taxonomy` by descending score, then by id.

    `criteria`, `scores` and `confidences` have one value per label.
    """
    labels = taxonomy.labels
    # A topic keeps its published values, so that both lists agree and order their ties in the same way.
    topic_scores = {topic.id: topic.score for topic in topics}
    topic_confidences = {topic.id: topic.confidence for topic in topics}
    sort_keys = [
        (-topic_scores.get(label.id, round(score, _DECIMAL_PLACES)), label.id, index)
        for index, (label, score) in enumerate(zip(labels, scores, strict=True))
    ]
    # Single mode returns the best label at any confidence, unless the taxonomy sets a minimum.
    requires_confidence = taxonomy.mode == "multi" or taxonomy.min_confidence is not None
    return [
        RankedLabel(
            id=label_id,
            name=labels[index].name,
            score=-negated_score,
            path=list(taxonomy.paths[label_id]),
            confidence=topic_confidences.get(label_id, round(confidences[index], _DECIMAL_PLACES)),
            threshold=criteria[index].min_score,
            min_confidence=round(criteria[index].min_confidence, _DECIMAL_PLACES) if requires_confidence else 0,
        )
        for negated_score, label_id, index in heapq.nsmallest(top_k, sort_keys)
    ]
