"""Properties of confidence that hold for any model and calibrator."""

import random

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.scorer.reference_selection import PROBABILITIES
from tests.support.samples import generate_label_names, generate_text
from topicstream import Classifier, Taxonomy
from topicstream.schemas import limits

TEXTS = [f"bank {generate_text(random.Random(seed), 1, 30)}" for seed in range(8)]
SEEDS = range(20)
FLOAT32_TOLERANCE = 1e-5


class LargestTensorRecorder(TorchDispatchMode):
    """Records in `max_bytes` the size of the largest storage that any torch operation returns."""

    max_bytes = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        output = function(*args, **kwargs or {})
        sizes = [leaf.untyped_storage().nbytes() for leaf in tree_leaves(output) if isinstance(leaf, torch.Tensor)]
        self.max_bytes = max([self.max_bytes, *sizes])
        return output


@pytest.fixture(scope="module", params=["tiny_model", "tiny_pair_model"])
def classifier(request):
    return Classifier(request.getfixturevalue(request.param), "cpu")


def generate_labels(rng):
    """Return a forest of 1 to 43 labels, with repeated names and up to three fallback labels."""
    names, labels = generate_label_names(rng, 30), []
    for index in range(rng.randint(1, 40)):
        parent_id = rng.choice(labels)["id"] if labels and rng.random() < 0.7 else None
        labels.append({"id": str(index), "name": rng.choice(names), "parent": parent_id})
    parent_ids = rng.choices([None, *(label["parent"] for label in labels)], k=rng.randint(0, 3))
    return labels + [
        {"id": f"other {parent}", "name": "Other", "parent": parent} for parent in dict.fromkeys(parent_ids)
    ]


def generate_scores(rng, label_count):
    """Return 16 rows of scores. Half of them have ties, and scores of exactly 0 and 1."""
    tied_rows = [rng.choices(PROBABILITIES, k=label_count) for _ in range(8)]
    return torch.tensor(tied_rows + [[rng.random() ** 3 for _ in range(label_count)] for _ in range(8)])


@torch.inference_mode()
def select_from_scores(classifier, taxonomy, scores):
    """Return every label's confidence, and each row's topics, as if the model had returned `scores`."""
    prepared = classifier.prepare(taxonomy)
    confidences, selections = prepared.select_topics(scores, [20] * len(scores))
    return confidences, [prepared.selector.decode_topics(row) for row in selections.tolist()]


def generate_cases():
    """Yield a seeded (taxonomy, scores) pair for each of SEEDS."""
    for rng in map(random.Random, SEEDS):
        labels = generate_labels(rng)
        yield Taxonomy(labels=labels, max_topics=len(labels)), generate_scores(rng, len(labels))


def test_confidences_random_taxonomies_are_probabilities(classifier):
    confidences = torch.cat([select_from_scores(classifier, *case)[0].flatten() for case in generate_cases()])
    assert ((confidences >= 0) & (confidences <= 1)).all()
    assert confidences.std() > 0.1


def test_confidence_of_ancestor_is_at_least_that_of_descendant(classifier):
    for taxonomy, scores in generate_cases():
        confidences, _ = select_from_scores(classifier, taxonomy, scores)
        column_by_id = dict(zip((label.id for label in taxonomy.labels), confidences.T, strict=True))
        for label in taxonomy.labels:
            assert label.parent is None or (column_by_id[label.parent] >= column_by_id[label.id]).all()


def test_topics_with_default_rules_include_their_ancestors(classifier):
    topic_rows = [topics for case in generate_cases() for topics in select_from_scores(classifier, *case)[1]]
    assert any(topic.path for topics in topic_rows for topic in topics)
    for topics in topic_rows:
        assert {ancestor_id for topic in topics for ancestor_id in topic.path} <= {topic.id for topic in topics}


def test_confidences_permuted_labels_are_unchanged(classifier):
    rng = random.Random(0)
    for taxonomy, scores in generate_cases():
        permutation = rng.sample(range(len(taxonomy.labels)), len(taxonomy.labels))
        permuted_taxonomy = taxonomy.model_copy(update={"labels": [taxonomy.labels[index] for index in permutation]})
        actual, _ = select_from_scores(classifier, permuted_taxonomy, scores[:, permutation])
        expected, _ = select_from_scores(classifier, taxonomy, scores)
        torch.testing.assert_close(actual, expected[:, permutation], rtol=0, atol=1e-4)


def test_confidences_single_row_equal_those_in_batch(classifier):
    for taxonomy, scores in generate_cases():
        expected, _ = select_from_scores(classifier, taxonomy, scores)
        for index in (0, -1):
            [actual], _ = select_from_scores(classifier, taxonomy, scores[[index]])
            torch.testing.assert_close(actual, expected[index], rtol=0, atol=FLOAT32_TOLERANCE)


@pytest.mark.parametrize(
    "rules",
    [{"max_topics": 1}, {"mode": "single"}, {"threshold": 0.9}, {"min_confidence": 0.9}, {"max_depth": 1}],
    ids=str,
)
def test_confidences_other_selection_rules_are_unchanged(classifier, rules):
    for taxonomy, scores in list(generate_cases())[:10]:
        actual, _ = select_from_scores(classifier, taxonomy.model_copy(update=rules), scores)
        assert torch.equal(actual, select_from_scores(classifier, taxonomy, scores)[0])


def test_confidences_added_fallback_label_are_unchanged_and_complementary(classifier):
    rng = random.Random(0)
    names, scores = generate_label_names(rng, 5), generate_scores(rng, 6)
    expected, _ = select_from_scores(classifier, Taxonomy(labels=names), scores[:, :5])
    actual, _ = select_from_scores(classifier, Taxonomy(labels=[*names, "Other"]), scores)
    torch.testing.assert_close(actual[:, :5], expected, rtol=0, atol=1e-4)
    torch.testing.assert_close(actual[:, 5], 1 - expected.amax(1), rtol=0, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_classify_mixed_other_tenants_do_not_change_confidence(classifier, seed):
    rng = random.Random(seed)
    taxonomies = [Taxonomy(labels=generate_label_names(rng, count), min_confidence=0.0) for count in (2, 3, 5)]
    batch = rng.sample([(text, taxonomy) for text in TEXTS for taxonomy in taxonomies], 12)
    for (text, taxonomy), result in zip(batch, classifier.classify_mixed(*zip(*batch, strict=True)), strict=True):
        [expected] = classifier.classify([text], taxonomy)
        assert len(result.topics) == len(taxonomy.labels)
        assert {topic.id: topic.confidence for topic in result.topics} == pytest.approx(
            {topic.id: topic.confidence for topic in expected.topics}, abs=0.02
        )


def test_confidence_one_label_follows_score(classifier):
    confidences, topic_rows = select_from_scores(classifier, Taxonomy(labels=["rain"]), torch.tensor([[0.01], [0.99]]))
    assert confidences[0] < 0.5 < confidences[1]
    assert list(map(len, topic_rows)) == [0, 1]


@pytest.mark.parametrize(("mode", "expected_ids"), [("multi", {"Misc", "Other"}), ("single", {"Misc"})])
def test_classify_only_fallback_labels_returns_them_with_full_confidence(classifier, mode, expected_ids):
    [result] = classifier.classify(TEXTS[:1], Taxonomy(labels=["Other", "Misc"], mode=mode))
    assert {topic.id: topic.confidence for topic in result.topics} == dict.fromkeys(expected_ids, 1.0)


@pytest.mark.parametrize("text", ["thanks", "雨が降っています"])
@pytest.mark.parametrize("mode", ["multi", "single"])
def test_classify_flagged_text_has_no_fallback_topic_and_zero_confidence(classifier, text, mode):
    results, _, confidences = classifier.classify_with_scores([text, TEXTS[0]], Taxonomy(labels=["Other"], mode=mode))
    assert [len(result.topics) for result in results] == [0, 1]
    assert results[0].flags
    assert np.array_equal(confidences, [[0], [1]])


def build_chains(label_count):
    """Return `label_count` labels in chains of the maximum depth. Names repeat, and each chain ends in a fallback."""
    labels = []
    for index in range(label_count):
        level = index % limits.MAX_LABEL_DEPTH
        name = "Other" if level == limits.MAX_LABEL_DEPTH - 1 else f"topic {index % 100}"
        labels.append({"id": str(index), "name": name, "parent": str(index - 1) if level else None})
    return labels


@pytest.mark.parametrize("max_depth", [None, 1, 17])
def test_topics_at_depth_limit_include_every_ancestor_up_to_max_depth(classifier, max_depth):
    depth = limits.MAX_LABEL_DEPTH
    taxonomy = Taxonomy(labels=build_chains(2 * depth), max_topics=2 * depth, max_depth=max_depth)
    scores = torch.full((1, 2 * depth), 0.001)
    scores[0, depth - 2] = 0.999  # the parent of the first chain's fallback label
    _, [topics] = select_from_scores(classifier, taxonomy, scores)
    assert sorted(int(topic.id) for topic in topics) == list(range(max_depth or depth))


@pytest.mark.slow
@pytest.mark.parametrize("rules", [{}, {"mode": "single", "max_depth": 2}], ids=["multi", "single_with_max_depth"])
def test_selection_at_label_and_depth_limits_allocates_in_proportion_to_scores(tiny_model, rules):
    classifier = Classifier(tiny_model, "cpu")
    taxonomy = Taxonomy(labels=build_chains(limits.MAX_LABELS), **rules)
    classifier.prepare(taxonomy)
    scores = torch.full((64, limits.MAX_LABELS), 0.001)
    scores[:, :3] = 0.999
    with LargestTensorRecorder() as recorder:
        _, topic_rows = select_from_scores(classifier, taxonomy, scores)
    assert all(topics and topics[0].id == "0" for topics in topic_rows)
    assert scores.nbytes <= recorder.max_bytes < 3 * scores.nbytes  # an int64 matrix is twice the size of the scores
