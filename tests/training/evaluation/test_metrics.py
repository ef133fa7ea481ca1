from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from topicstream import Taxonomy
from topicstream.training.evaluation.label_tree import LabelTree
from topicstream.training.evaluation.metrics import Confusion, compute_calibration_error, compute_metrics
from topicstream.training.evaluation.predictions import Predictions

TREE_LABELS = [
    "Sports",
    {"name": "Tennis", "parent": "Sports"},
    {"name": "Golf", "parent": "Sports"},
    {"name": "Other sports", "parent": "Sports"},
    "Finance",
    "Other",
]


def evaluate_scores(gold, scores, has_none_class=False, taxonomy=None):
    """Compute the metrics of `scores` at a threshold of 0.5. The default label IDs are a, b, c and so on."""
    gold, scores = np.array(gold, dtype=bool), np.array(scores)
    tree = LabelTree(taxonomy or Taxonomy(labels=list("abcdefgh"[: gold.shape[1]])))
    predictions = Predictions(scores >= 0.5, scores, scores.argmax(1), np.zeros(len(gold), dtype=bool), Counter())
    return compute_metrics(tree, gold, predictions, has_none_class=has_none_class)


def evaluate_tree_rows(rows, **settings):
    """Compute the metrics of (gold ids, predicted ids) `rows` against TREE_LABELS."""
    taxonomy = Taxonomy(labels=TREE_LABELS, **settings)
    gold, predicted = (
        [[float(label.id in label_ids) for label in taxonomy.labels] for label_ids in column]
        for column in zip(*rows, strict=True)
    )
    return evaluate_scores(gold, predicted, not all(gold_ids for gold_ids, _ in rows), taxonomy)


@pytest.mark.parametrize("seed", range(4))
def test_metrics_on_random_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    gold, scores = rng.random((80, 5)) < 0.3, rng.random((80, 5)) * 0.8
    predicted = scores >= 0.5
    metrics = evaluate_scores(gold, scores)
    assert metrics.accuracy.value == pytest.approx(accuracy_score(gold, predicted))
    for average in ("micro", "macro", "weighted"):
        expected = f1_score(gold, predicted, average=average)
        assert getattr(metrics, f"{average}_f1").value == pytest.approx(expected)
    expected_precision, expected_recall, *_ = precision_recall_fscore_support(gold, predicted, average="micro")
    assert metrics.precision.value == metrics.hierarchical_precision.value == pytest.approx(expected_precision)
    assert metrics.recall.value == metrics.hierarchical_recall.value == pytest.approx(expected_recall)
    actual = [(result.precision, result.recall, result.f1, result.support) for result in metrics.per_label]
    assert np.allclose(np.transpose(actual), precision_recall_fscore_support(gold, predicted, average=None))


@pytest.fixture
def none_class_metrics():
    gold = [[1, 0], [0, 0], [0, 0], [0, 1]]
    scores = [[0.9, 0.1], [0.2, 0.1], [0.7, 0.1], [0.1, 0.4]]
    return evaluate_scores(gold, scores, has_none_class=True)


def test_f1_includes_none_class(none_class_metrics):
    actual = [(result.label, result.f1) for result in none_class_metrics.per_label]
    assert actual == [("a", pytest.approx(2 / 3)), ("b", 0), (None, 0.5)]
    assert none_class_metrics.weighted_f1.value == pytest.approx((2 / 3 + 0 + 2 * 0.5) / 4)


def test_confusions_include_none_class(none_class_metrics):
    assert none_class_metrics.confusions == [Confusion(None, "a", 1), Confusion("b", None, 1)]


def test_top_label_accuracy_excludes_texts_without_labels(none_class_metrics):
    assert none_class_metrics.top_label_accuracy.value == 1


def test_top_label_accuracy_without_any_gold_label_is_none():
    assert evaluate_scores([[0, 0]], [[0.1, 0.2]], has_none_class=True).top_label_accuracy is None


def test_macro_f1_excludes_unused_label():
    assert evaluate_scores([[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 1, 0]]).macro_f1.value == 1


def test_bootstrap_interval_matches_binomial_interval():
    accuracy = evaluate_scores([[1, 0]] * 400, [[1, 0]] * 200 + [[0, 1]] * 200).accuracy
    assert (accuracy.low, accuracy.high) == pytest.approx((0.451, 0.549), abs=0.008)


def test_calibration_error_equals_mean_difference_between_confidence_and_accuracy():
    is_correct = np.array([True] * 3 + [False] * 5)
    assert compute_calibration_error(np.array([0.75] * 4 + [0.0] * 4), is_correct) == 0
    assert compute_calibration_error(np.array([1.0] * 4 + [0.25] * 4), is_correct) == 0.25


@pytest.mark.parametrize(
    ("gold_ids", "predicted_ids", "expected"),
    [
        (["Tennis"], ["Tennis"], (1, 1, 1, 1, 1, 1)),
        (["Tennis"], ["Sports", "Tennis"], (1, 1, 1, 1, 1, 1)),
        (["Sports", "Tennis"], ["Tennis"], (1, 1, 1, 1, 1, 1)),
        (["Sports"], ["Tennis"], (0, 1, 1, 1, 0.5, 1)),
        (["Tennis"], ["Sports"], (0, 1, 1, 0, 1, 0.5)),
        (["Sports", "Tennis"], ["Golf"], (0, 0, 0, 0, 0.5, 0.5)),
        (["Tennis"], ["Finance"], (0, 0, 0, 0, 0, 0)),
        (["Sports"], ["Other sports"], (1, 1, 1, 1, 1, 1)),
        (["Tennis"], ["Other sports"], (0, 0, 0, 0, 0.5, 0.5)),
        (["Other"], ["Other"], (1, 1, 1, 1, 1, 1)),
        (["Finance"], ["Other"], (0, 0, 0, 0, 0, 0)),
    ],
)
def test_metrics_with_hierarchy_compare_ancestor_closed_sets(gold_ids, predicted_ids, expected):
    metrics = evaluate_tree_rows([(gold_ids, predicted_ids)])
    names = "accuracy", "top_label_accuracy", "precision", "recall", "hierarchical_precision", "hierarchical_recall"
    assert tuple(getattr(metrics, name).value for name in names) == expected


def test_metrics_with_max_depth_replace_deeper_gold_label_with_ancestor():
    metrics = evaluate_tree_rows([(["Tennis"], ["Sports"])], max_depth=1)
    assert metrics.accuracy.value == metrics.recall.value == 1


def test_root_fallback_on_row_without_gold_label_is_correct():
    metrics = evaluate_tree_rows([([], ["Other"]), (["Finance"], ["Finance"])])
    assert metrics.accuracy.value == metrics.precision.value == metrics.micro_f1.value == 1
    assert (metrics.off_topic_tagged.value, metrics.calibration_error) == (0, 0)


def test_off_topic_tagged_counts_only_rows_without_regular_gold_label():
    rows = [([], []), ([], ["Other"]), ([], ["Other sports"]), (["Other"], ["Finance"]), (["Golf"], ["Finance"])]
    metrics = evaluate_tree_rows(rows)
    assert (metrics.off_topic_rows, metrics.off_topic_tagged.value) == (4, 0.5)


def test_off_topic_tagged_without_off_topic_rows_is_none():
    assert evaluate_tree_rows([(["Golf"], ["Golf"])]).off_topic_tagged is None
