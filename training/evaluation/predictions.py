"""Classify texts once, and collect everything that the metrics need as arrays."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from topicstream.schemas.dataset import LabelMatrix
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.classifier import Classifier
from topicstream.scorer.confidence.estimator import compute_evidence

MICRO_BATCHES_PER_CALL = 4  # balances batching efficiency against the frequency of progress updates
_UNSCORED_FLAGS = frozenset({"unreadable", "no_content"})


@dataclass(frozen=True)
class Predictions:
    topics: LabelMatrix  # [text_count, label_count]: the topics that the worker would publish
    confidences: NDArray[np.float32]  # [text_count, label_count]
    top_indices: NDArray[np.intp]  # [text_count]: the top label, which is meaningless where `is_flagged`
    is_flagged: NDArray[np.bool_]  # [text_count]: the text is unreadable or has no content
    flag_counts: Counter[str]


class Predictor:
    """Predicts a taxonomy's topics, and each text's top label: its topic in single mode with no thresholds."""

    def __init__(self, classifier: Classifier, taxonomy: Taxonomy) -> None:
        self._classifier, self._taxonomy = classifier, taxonomy
        self._index_by_id = {label.id: index for index, label in enumerate(taxonomy.labels)}
        classifier.prepare(taxonomy)
        labels = [
            label.model_copy(update={"threshold": None, "fallback": label.id in taxonomy.fallback_ids})
            for label in taxonomy.labels
        ]
        self._single_label = classifier.prepare(Taxonomy(labels=labels, mode="single", max_depth=taxonomy.max_depth))

    def predict_topics(self, texts: Sequence[str], report_progress: Callable[[int], None]) -> Predictions:
        """Classify `texts`. `report_progress` receives the text count of each scored batch."""
        shape = len(texts), len(self._index_by_id)
        predictions = Predictions(
            topics=np.zeros(shape, dtype=bool),
            confidences=np.empty(shape, dtype=np.float32),
            top_indices=np.empty(len(texts), dtype=np.intp),
            is_flagged=np.empty(len(texts), dtype=bool),
            flag_counts=Counter(),
        )
        for batch in self._split_into_batches(texts):
            results, scores, confidences = self._classifier.classify_with_scores(texts[batch], self._taxonomy)
            predictions.confidences[batch] = confidences
            predictions.top_indices[batch] = self._select_top_labels(scores, confidences)
            for row, result in enumerate(results, batch.start):
                predictions.topics[row, [self._index_by_id[topic.id] for topic in result.topics]] = True
                predictions.is_flagged[row] = not _UNSCORED_FLAGS.isdisjoint(result.flags)
                predictions.flag_counts.update(result.flags)
            report_progress(len(results))
        return predictions

    def _split_into_batches(self, texts: Sequence[str]) -> Iterator[slice]:
        start, batch_cost = 0, 0.0
        for end, text in enumerate(texts, 1):
            batch_cost += self._classifier.estimate_cost(text, self._taxonomy)
            if batch_cost >= MICRO_BATCHES_PER_CALL or end == len(texts):
                yield slice(start, end)
                start, batch_cost = end, 0.0

    @torch.inference_mode()
    def _select_top_labels(self, scores: NDArray[np.float32], confidences: NDArray[np.float32]) -> NDArray[np.intp]:
        device = self._classifier.model.device
        score_tensor, confidence_tensor = (torch.from_numpy(matrix).to(device) for matrix in (scores, confidences))
        evidence = compute_evidence(score_tensor, self._single_label.hierarchy)
        selections = self._single_label.selector.select_top_k(score_tensor, evidence, confidence_tensor)
        return selections[:, 0, 0].cpu().numpy()
