"""Compute evaluation metrics from gold labels and predictions."""

from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from topicstream.schemas.dataset import LabelMatrix
from topicstream.training.evaluation.estimates import Estimate, FloatArray, estimate_ratios, estimate_statistics
from topicstream.training.evaluation.label_tree import LabelTree
from topicstream.training.evaluation.predictions import Predictions

CALIBRATION_BIN_COUNT = 10
MAX_CONFUSION_COUNT = 10


# The field names of the three dataclasses below are published as the JSON keys of `topicstream evaluate`.
@dataclass(frozen=True)
class LabelResult:
    """The metrics of one class. `label` is a label ID, or None for the class of texts that have no label."""

    label: str | None
    support: int
    predicted: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Confusion:
    gold: str | None
    predicted: str | None
    count: int


@dataclass(frozen=True)
class Metrics:
    """docs/evaluation.md defines each field. An estimate is None if its denominator is 0."""

    accuracy: Estimate
    top_label_accuracy: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    hierarchical_precision: Estimate | None
    hierarchical_recall: Estimate | None
    micro_f1: Estimate
    macro_f1: Estimate
    weighted_f1: Estimate
    off_topic_rows: int
    off_topic_tagged: Estimate | None
    flagged: Estimate | None
    flag_counts: dict[str, int]
    calibration_error: float
    pair_calibration_error: float
    per_label: list[LabelResult]
    confusions: list[Confusion]


def compute_metrics(tree: LabelTree, gold: LabelMatrix, predictions: Predictions, *, has_none_class: bool) -> Metrics:
    """Compare the ancestor-closed sets of `predictions` and of `gold`, which is [text_count, label_count].

    If `has_none_class` is set, texts without labels form an additional class in the F1 metrics.
    """
    gold = tree.add_ancestors(gold)
    predicted = tree.remove_implied_fallbacks(tree.add_ancestors(predictions.topics), gold)
    has_label, is_off_topic = gold.any(axis=1), ~tree.has_regular_topic(gold)
    specific_gold, specific_predicted = tree.remove_ancestors(gold), tree.remove_ancestors(predicted)
    true_positive_counts = (gold & predicted).sum(axis=1)
    # `expected` holds the labels that are certainly correct. Gold labels neither confirm nor rule out a descendant.
    expected = gold.copy()
    expected[:, tree.root_fallback_indices] |= ~has_label[:, None]
    accepted = expected | tree.get_descendants(specific_gold)

    top_cells = np.arange(len(gold)), predictions.top_indices
    is_top_correct = accepted[top_cells] & ~predictions.is_flagged
    top_label_accuracy, precision, recall, hierarchical_precision, hierarchical_recall, off_topic_tagged, flagged = (
        estimate_ratios(
            [
                (is_top_correct & has_label, has_label),
                ((specific_predicted & accepted).sum(axis=1), specific_predicted.sum(axis=1)),
                ((specific_gold & predicted).sum(axis=1), specific_gold.sum(axis=1)),
                (true_positive_counts, predicted.sum(axis=1)),
                (true_positive_counts, gold.sum(axis=1)),
                (is_off_topic & tree.has_regular_topic(predicted), is_off_topic),
                (predictions.is_flagged, np.ones_like(has_label)),
            ]
        )
    )

    classes: list[str | None] = list(tree.label_ids)
    if has_none_class:
        classes.append(None)
        gold = np.column_stack([gold, ~has_label])
        predicted = np.column_stack([predicted, ~predicted.any(axis=1)])
    accuracy, micro_f1, macro_f1, weighted_f1 = _estimate_accuracy_and_f1(gold, predicted)
    return Metrics(
        accuracy=accuracy,
        top_label_accuracy=top_label_accuracy,
        precision=precision,
        recall=recall,
        hierarchical_precision=hierarchical_precision,
        hierarchical_recall=hierarchical_recall,
        micro_f1=micro_f1,
        macro_f1=macro_f1,
        weighted_f1=weighted_f1,
        off_topic_rows=int(is_off_topic.sum()),
        off_topic_tagged=off_topic_tagged,
        flagged=flagged,
        flag_counts=dict(sorted(predictions.flag_counts.items())),
        calibration_error=compute_calibration_error(predictions.confidences[top_cells], is_top_correct),
        pair_calibration_error=compute_calibration_error(predictions.confidences.ravel(), expected.ravel()),
        per_label=_compute_label_results(classes, gold, predicted),
        confusions=_count_confusions(classes, gold, predicted),
    )


def compute_calibration_error(confidences: FloatArray, is_correct: NDArray[np.bool_]) -> float:
    """Return the expected calibration error of `confidences` against `is_correct`, over equal-width bins."""
    bin_indices = np.minimum((confidences * CALIBRATION_BIN_COUNT).astype(np.intp), CALIBRATION_BIN_COUNT - 1)
    return float(np.abs(np.bincount(bin_indices, weights=confidences - is_correct)).sum() / len(confidences))


def _estimate_accuracy_and_f1(gold: LabelMatrix, predicted: LabelMatrix) -> list[Estimate]:
    """Estimate the accuracy, and the micro, macro and weighted F1."""
    sparse_matrices = [sparse.csr_array(matrix, dtype=float) for matrix in (gold & predicted, gold, predicted)]
    is_exact_match = (gold == predicted).all(axis=1)

    def compute_statistics(weights: FloatArray) -> FloatArray:
        true_positive_counts, support, predicted_counts = (weights @ matrix for matrix in sparse_matrices)
        f1 = _divide_counts(2 * true_positive_counts, support + predicted_counts)
        return np.array(
            [
                weights @ is_exact_match / weights.sum(),
                _divide_counts(2 * true_positive_counts.sum(), support.sum() + predicted_counts.sum()),
                _divide_counts(f1.sum(), int(np.count_nonzero(support + predicted_counts))),
                _divide_counts(f1 @ support, support.sum()),
            ]
        )

    return estimate_statistics(compute_statistics, len(gold))


def _divide_counts(numerator: FloatArray | np.floating | float, denominator: FloatArray | float) -> FloatArray:
    """Divide `numerator` by the count `denominator`, with 0 / 0 defined as 0."""
    return np.asarray(numerator / np.maximum(denominator, 1))


def _compute_label_results(classes: list[str | None], gold: LabelMatrix, predicted: LabelMatrix) -> list[LabelResult]:
    column_sums = (matrix.sum(axis=0).tolist() for matrix in (gold & predicted, gold, predicted))
    return [
        LabelResult(
            label=label,
            support=support,
            predicted=predicted_count,
            precision=true_positive_count / max(predicted_count, 1),
            recall=true_positive_count / max(support, 1),
            f1=2 * true_positive_count / max(support + predicted_count, 1),
        )
        for label, true_positive_count, support, predicted_count in zip(classes, *column_sums, strict=True)
    ]


def _count_confusions(classes: list[str | None], gold: LabelMatrix, predicted: LabelMatrix) -> list[Confusion]:
    """Return the most frequent pairs of a false negative and a false positive class on the same text."""
    pair_counts: Counter[tuple[int, int]] = Counter()
    for false_negatives, false_positives in zip(gold & ~predicted, predicted & ~gold, strict=True):
        pair_counts.update(product(np.flatnonzero(false_negatives).tolist(), np.flatnonzero(false_positives).tolist()))
    return [
        Confusion(classes[gold_index], classes[predicted_index], count)
        for (gold_index, predicted_index), count in pair_counts.most_common(MAX_CONFUSION_COUNT)
    ]
