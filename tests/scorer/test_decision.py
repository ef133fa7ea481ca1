"""Tests of `TopicSelector` on given scores and confidences, without a model."""

import random

import pytest
import torch

from tests.scorer.reference_selection import PROBABILITIES, generate_taxonomy, select_reference_ids
from topicstream import Taxonomy
from topicstream.scorer.confidence.estimator import compute_evidence
from topicstream.scorer.decision import TopicSelector
from topicstream.scorer.hierarchy import Hierarchy

DEFAULT_MIN_CONFIDENCE = 0.3
TREE_LABELS = [
    "Sports",
    {"name": "Tennis", "parent": "Sports"},
    {"name": "Other sports", "parent": "Sports"},
    "Finance",
    "Other",
]


def select_topics(taxonomy, score_rows, confidence_rows):
    """Return the topics for each row of `score_rows` and `confidence_rows`."""
    hierarchy = Hierarchy(taxonomy, torch.device("cpu"))
    selector = TopicSelector(taxonomy, hierarchy, DEFAULT_MIN_CONFIDENCE)
    scores = torch.tensor(score_rows)
    selections = selector.select_top_k(scores, compute_evidence(scores, hierarchy), torch.tensor(confidence_rows))
    return [selector.decode_topics(row) for row in selections.tolist()]


def select_ids(labels, values_by_id, **taxonomy_fields):
    """Return one text's topic ids. `values_by_id` has (score, confidence) pairs; an omitted label has zeros."""
    taxonomy = Taxonomy(labels=labels, **taxonomy_fields)
    scores, confidences = zip(*(values_by_id.get(label.id, (0.0, 0.0)) for label in taxonomy.labels), strict=True)
    [topics] = select_topics(taxonomy, [scores], [confidences])
    return [topic.id for topic in topics]


@pytest.mark.parametrize("mode", ["multi", "single"])
def test_selector_random_taxonomies_match_reference(mode):
    rng = random.Random(0)
    for _ in range(500):
        taxonomy = generate_taxonomy(rng, mode=mode)
        label_ids = [label.id for label in taxonomy.labels]
        score_rows, confidence_rows = (
            [rng.choices(PROBABILITIES, k=len(label_ids)) for _ in range(8)] for _ in range(2)
        )
        topic_rows = select_topics(taxonomy, score_rows, confidence_rows)
        for topics, scores, confidences in zip(topic_rows, score_rows, confidence_rows, strict=True):
            expected_ids = select_reference_ids(taxonomy, scores, confidences, DEFAULT_MIN_CONFIDENCE)
            assert [topic.id for topic in topics] == expected_ids, (taxonomy.to_json(), scores, confidences)
            for topic in topics:
                index = label_ids.index(topic.id)
                assert (topic.score, topic.confidence) == (scores[index], confidences[index])
                assert (topic.name, tuple(topic.path)) == (taxonomy.labels[index].name, taxonomy.paths[topic.id])


@pytest.mark.parametrize(
    ("taxonomy_fields", "expected_ids"),
    [
        pytest.param({}, ["b", "c"], id="default"),
        pytest.param({"min_confidence": 0.8}, ["c"], id="min_confidence"),
        pytest.param({"min_confidence": 0.0}, ["a", "b", "c"], id="zero_min_confidence"),
        pytest.param({"threshold": 0.5}, ["a", "b"], id="threshold"),
        pytest.param({"threshold": 0.5, "min_confidence": 0.2}, ["b"], id="threshold_and_min_confidence"),
        pytest.param({"max_topics": 1}, ["b"], id="max_topics"),
        pytest.param({"mode": "single"}, ["a"], id="single"),
        pytest.param({"mode": "single", "threshold": 1.0}, ["a"], id="single_ignores_taxonomy_threshold"),
        pytest.param({"mode": "single", "min_confidence": 0.2}, ["b"], id="single_min_confidence"),
        pytest.param({"mode": "single", "min_confidence": 1.0}, [], id="single_unreachable_min_confidence"),
    ],
)
def test_selector_flat_taxonomy_applies_rule(taxonomy_fields, expected_ids):
    values_by_id = {"a": (0.9, 0.1), "b": (0.6, 0.5), "c": (0.4, 0.8)}
    assert select_ids(["c", "a", "b"], values_by_id, **taxonomy_fields) == expected_ids


@pytest.mark.parametrize("mode", ["multi", "single"])
@pytest.mark.parametrize(
    ("values_by_id", "expected_ids"),
    [
        pytest.param({"Finance": (0.4, 0.1)}, ["Other"], id="no_match"),
        pytest.param({"Finance": (0.7, 0.9), "Other": (0.9, 0.1)}, ["Finance"], id="sibling_matches"),
        pytest.param({"Sports": (0.7, 0.9), "Tennis": (0.8, 0.8)}, ["Tennis", "Sports"], id="child_matches"),
    ],
)
def test_selector_root_fallback_is_selected_only_without_match(mode, values_by_id, expected_ids):
    assert select_ids(TREE_LABELS, values_by_id, mode=mode) == expected_ids[: 1 if mode == "single" else None]


@pytest.mark.parametrize(
    ("mode", "expected_ids"), [("multi", ["Sports", "Other sports"]), ("single", ["Other sports"])]
)
@pytest.mark.parametrize("sibling_score", [0.5, 0.7])
def test_selector_parent_without_confident_child_selects_nested_fallback(mode, expected_ids, sibling_score):
    values_by_id = {"Sports": (0.6, 0.9), "Tennis": (sibling_score, 0.1)}
    assert select_ids(TREE_LABELS, values_by_id, mode=mode) == expected_ids


def test_selector_child_above_threshold_without_parent_suppresses_root_fallback():
    assert select_ids(TREE_LABELS, {"Sports": (0.5, 0.9), "Tennis": (0.8, 0.9)}, threshold=0.7) == ["Tennis"]


def test_selector_single_mode_with_rejected_parent_omits_nested_fallback():
    labels = [{"name": "Sports", "threshold": 0.9}, {"name": "Other", "parent": "Sports"}]
    assert select_ids(labels, {"Sports": (0.5, 0.5)}, mode="single") == []


@pytest.mark.parametrize(("mode", "expected_ids"), [("multi", ["Finance", "Sports"]), ("single", ["Sports"])])
def test_selector_max_depth_reports_ancestor_of_best_label(mode, expected_ids):
    values_by_id = {"Sports": (0.4, 0.9), "Tennis": (0.9, 0.9), "Finance": (0.6, 0.4)}
    assert select_ids(TREE_LABELS, values_by_id, mode=mode, max_depth=1) == expected_ids


def test_selector_single_mode_prefers_homonym_with_better_parent():
    children = [{"id": f"{parent} login", "name": "Login", "parent": parent} for parent in ("App", "Website")]
    values_by_id = {"App": (0.2, 0.0), "Website": (0.6, 0.0), "App login": (0.9, 0.0), "Website login": (0.8, 0.0)}
    assert select_ids(["App", "Website", *children], values_by_id, mode="single") == ["Website login"]


def test_selector_threshold_with_eight_decimals_is_rounded_to_nearest_millionth():
    """In float32, this threshold would round down to the score."""
    assert select_ids(["a"], {"a": (0.6, 1.0)}, threshold=0.60000051) == []
    assert select_ids(["a"], {"a": (0.600001, 1.0)}, threshold=0.60000051) == ["a"]
