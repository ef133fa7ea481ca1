import random

import numpy as np
import pytest
import torch

from tests.support.samples import generate_label_names, generate_text
from topicstream import Classifier, Taxonomy, TopicstreamError
from topicstream.schemas.errors import InvalidInputError
from topicstream.scorer.cache import PreparedTaxonomyCache
from topicstream.scorer.errors import ScoringError

TEXTS = [generate_text(random.Random(seed), 1, 30) for seed in range(12)]
TAXONOMY = Taxonomy(labels=generate_label_names(random.Random(0), 6), threshold=0.0)
FAILURE_MODES = ["out_of_memory", "nan"]


class FailingModel:
    """Wraps `model`, and fails with `failure_mode` on every batch of more than `max_batch_size` texts."""

    def __init__(self, model, max_batch_size, failure_mode):
        self.model, self.max_batch_size, self.failure_mode = model, max_batch_size, failure_mode

    def __getattr__(self, name):
        return getattr(self.model, name)

    def score(self, groups):
        group_scores = self.model.score(groups)
        if sum(map(len, group_scores)) > self.max_batch_size:
            if self.failure_mode == "out_of_memory":
                raise torch.OutOfMemoryError
            group_scores[-1][0, 0] = torch.nan
        return group_scores


@pytest.fixture(scope="module", params=["tiny_model", "tiny_pair_model"])
def classifier(request):
    return Classifier(request.getfixturevalue(request.param), "cpu")


def test_classify_mixed_uses_taxonomy_of_each_text(classifier):
    taxonomies = random.Random(0).choices([TAXONOMY, Taxonomy(labels=["rain", "goal"], mode="single")], k=len(TEXTS))
    for text, taxonomy, result in zip(TEXTS, taxonomies, classifier.classify_mixed(TEXTS, taxonomies), strict=True):
        expected_scores = [topic.score for topic in classifier.classify([text], taxonomy)[0].topics]
        assert result.taxonomy_version == taxonomy.version
        assert [topic.score for topic in result.topics] == pytest.approx(expected_scores, abs=0.01)


@pytest.mark.slow
def test_scores_several_micro_batches_preserve_order(classifier):
    indices = random.Random(0).choices(range(len(TEXTS)), k=1500)
    texts = [TEXTS[index] for index in indices]
    assert sum(classifier.estimate_cost(text, TAXONOMY) for text in texts) > 3
    assert np.abs(classifier.scores(texts, TAXONOMY) - classifier.scores(TEXTS, TAXONOMY)[indices]).max() < 0.01


@pytest.mark.parametrize("failure_mode", FAILURE_MODES)
def test_scores_failed_batch_retries_smaller_batches(classifier, failure_mode):
    failing_classifier = Classifier(FailingModel(classifier.model, 2, failure_mode))
    assert np.abs(failing_classifier.scores(TEXTS, TAXONOMY) - classifier.scores(TEXTS, TAXONOMY)).max() < 0.01


@pytest.mark.parametrize("failure_mode", FAILURE_MODES)
def test_classify_failure_on_single_text_raises_scoring_error(classifier, failure_mode):
    with pytest.raises(ScoringError):
        Classifier(FailingModel(classifier.model, 0, failure_mode)).classify(TEXTS, TAXONOMY)


def test_classify_nested_label_returns_original_name_with_path(classifier):
    labels = [{"id": "p", "name": "Business"}, {"id": "c", "name": "BANK_rates", "parent": "p"}]
    (result,) = classifier.classify(["bank"], Taxonomy(labels=labels, threshold=0.0))
    assert {topic.id: (topic.name, topic.path) for topic in result.topics} == {
        "p": ("Business", []),
        "c": ("BANK_rates", ["p"]),
    }


@pytest.mark.parametrize(
    "label_fields", [{"description": "rain"}, {"keywords": ["rain"]}, {"examples": ["the rain"]}, {"parent": "weather"}]
)
def test_scores_optional_label_field_changes_score(classifier, label_fields):
    taxonomy = Taxonomy(labels=["music", {"id": "x", "name": "music", **label_fields}, "weather"])
    logits = torch.from_numpy(classifier.scores(TEXTS, taxonomy)).logit(eps=1e-7)
    assert (logits[:, 0] - logits[:, 1]).abs().max() > 0.01


def test_classifier_no_texts_returns_empty_output(classifier):
    assert classifier.classify([], TAXONOMY) == []
    assert classifier.scores([], TAXONOMY).shape == (0, 6)
    assert classifier.classify_with_scores([], TAXONOMY).confidences.shape == (0, 6)


def test_classify_with_scores_matrices_equal_values_of_topics(classifier):
    results, scores, confidences = classifier.classify_with_scores(TEXTS, TAXONOMY)
    label_ids = [label.id for label in TAXONOMY.labels]
    assert any(result.topics for result in results)
    for row, result in enumerate(results):
        for topic in result.topics:
            index = row, label_ids.index(topic.id)
            assert (topic.score, topic.confidence) == pytest.approx((scores[index], confidences[index]), abs=1e-6)


def test_classify_list_of_labels_equals_taxonomy(classifier):
    labels = ["rain", {"id": "g", "name": "goal"}]
    assert classifier.classify(TEXTS, labels) == classifier.classify(TEXTS, Taxonomy(labels=labels))
    assert np.array_equal(classifier.scores(TEXTS, labels), classifier.scores(TEXTS, Taxonomy(labels=labels)))


def test_classify_mixed_cleans_text_only_for_taxonomy_with_clean_text(classifier):
    raw_taxonomy = TAXONOMY.model_copy(update={"clean_text": False})
    cleaned, raw = classifier.classify_mixed(["<p>Thanks!</p>"] * 2, [TAXONOMY, raw_taxonomy])
    assert (cleaned.topics, cleaned.flags) == ([], ["no_content"])
    assert (len(raw.topics), raw.flags) == (TAXONOMY.max_topics, [])


@pytest.mark.parametrize(
    "texts", ["one string", ["valid", " "], [None], ["\ud800"]], ids=["not_a_list", "blank", "none", "surrogate"]
)
def test_classify_invalid_texts_raises(classifier, texts):
    with pytest.raises(InvalidInputError):
        classifier.classify(texts, TAXONOMY)


def test_cache_over_capacity_evicts_least_recently_used(classifier):
    entry = classifier.prepare(TAXONOMY)
    cache = PreparedTaxonomyCache(max_bytes=2 * entry.nbytes + 20_000)  # two entries and their overhead
    for version in "abcdef":
        cache.add_entry(version, entry)
        assert cache.get_entry("a") is entry
    assert cache.get_entry("b") is None
    assert cache.get_entry("f") is entry


@pytest.mark.parametrize(("device", "message"), [("cuda:63", "no device cuda:63"), ("gpu", "auto, cpu, cuda")])
def test_classifier_invalid_device_raises(tiny_model, device, message):
    with pytest.raises(TopicstreamError, match=message):
        Classifier(tiny_model, device)
