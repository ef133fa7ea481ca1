"""Tests of tuning on synthetic clusters and on the tiny model. `tests/test_docs.py` tunes the bundled model."""

import logging
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support.samples import generate_text
from topicstream import Classifier, Taxonomy, TopicstreamError
from topicstream.schemas.taxonomy import parse_taxonomy
from topicstream.scorer.tuning.fit import REFERENCE_SLOPE, fit_corrections
from topicstream.scorer.tuning.tune import tune_taxonomy

LABEL_COUNT = 6
CLUSTER_COUNT = 10
HIDDEN_SIZE = 64
TEXTS = [generate_text(random.Random(seed), 3, 12) for seed in range(60)]
TAXONOMY = Taxonomy(labels=["sports", "finance", "weather"])


class SyntheticClusters:
    """Clusters of text embeddings. The first `LABEL_COUNT` have a noisy label embedding, and the rest are off topic."""

    def __init__(self, seed):
        self.generator = torch.Generator().manual_seed(seed)
        self.centers = self.sample_unit_vectors(CLUSTER_COUNT)
        self.label_embeddings = F.normalize(self.centers[:LABEL_COUNT] + 1.6 * self.sample_unit_vectors(LABEL_COUNT))

    def sample_unit_vectors(self, count):
        return F.normalize(torch.randn(count, HIDDEN_SIZE, generator=self.generator))

    def sample_texts(self, text_counts):
        """Return (embeddings, logits, targets) for `text_counts[i]` texts from cluster `i`."""
        cluster_indices = torch.arange(len(text_counts)).repeat_interleave(torch.tensor(text_counts))
        embeddings = F.normalize(self.centers[cluster_indices] + 1.5 * self.sample_unit_vectors(len(cluster_indices)))
        logits = REFERENCE_SLOPE * (embeddings @ self.label_embeddings.T - 0.2)
        return embeddings, logits, F.one_hot(cluster_indices, CLUSTER_COUNT)[:, :LABEL_COUNT].bool()

    def measure_accuracy_gain(self, weights, biases):
        """Return the change in top-1 accuracy that `weights` and `biases` cause on a new, balanced sample."""
        embeddings, logits, targets = self.sample_texts([300] * LABEL_COUNT)
        tuned_logits = logits + F.linear(embeddings, weights, biases)
        return compute_accuracy(tuned_logits, targets) - compute_accuracy(logits, targets)


def compute_accuracy(logits, targets):
    return float(targets.gather(1, logits.argmax(1, keepdim=True)).float().mean())


@pytest.fixture(scope="module")
def classifier(tiny_model):
    return Classifier(tiny_model, "cpu")


@pytest.fixture(scope="module")
def tuned_taxonomy(classifier):
    return parse_taxonomy(tune_taxonomy(classifier, TAXONOMY, TEXTS).to_json())


# The lowest gains over these seeds are 0.131, 0.058, 0.045 and 0.055, in the order of the cases.
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("text_counts", "min_gain"),
    [
        pytest.param([100] * 6, 0.1, id="balanced"),
        pytest.param([500, 50, 20, 10, 10, 10], 0.04, id="imbalanced"),
        pytest.param([200, 200, 200, 0, 0, 0], 0.03, id="missing_labels"),
        pytest.param([20] * 6 + [150] * 4, 0.03, id="mostly_off_topic"),
    ],
)
def test_fit_corrections_unlabelled_texts_improve_accuracy(seed, text_counts, min_gain):
    clusters = SyntheticClusters(seed)
    embeddings, logits, targets = clusters.sample_texts(text_counts)
    weights, biases = fit_corrections(embeddings, logits, torch.zeros_like(targets))
    assert clusters.measure_accuracy_gain(weights, biases) >= min_gain


def test_fit_corrections_labelled_texts_correct_permuted_labels():
    clusters = SyntheticClusters(0)
    clusters.label_embeddings = clusters.label_embeddings.roll(1, 0)
    weights, biases = fit_corrections(*clusters.sample_texts([8] * LABEL_COUNT))
    assert clusters.measure_accuracy_gain(weights, biases) > 0.4


def test_fit_corrections_labelled_texts_compensate_for_inflated_label():
    clusters, inflation = SyntheticClusters(0), 6 * F.one_hot(torch.tensor(2), LABEL_COUNT)
    embeddings, logits, targets = clusters.sample_texts([40] * LABEL_COUNT)
    weights, biases = fit_corrections(embeddings, logits + inflation, targets)
    embeddings, logits, targets = clusters.sample_texts([300] * LABEL_COUNT)
    assert compute_accuracy(logits + inflation, targets) < 0.6
    assert compute_accuracy(logits + inflation + F.linear(embeddings, weights, biases), targets) > 0.95


def test_tune_taxonomy_labelled_texts_write_no_thresholds(classifier, tuned_taxonomy):
    taxonomy = Taxonomy(labels=["sports", "finance", {"name": "weather", "threshold": 0.7}])
    gold = np.eye(3, dtype=bool)[np.arange(len(TEXTS)) % 3]
    supervised_taxonomy = parse_taxonomy(tune_taxonomy(classifier, taxonomy, TEXTS, gold).to_json())
    assert (supervised_taxonomy.labels, supervised_taxonomy.threshold) == (taxonomy.labels, None)
    assert supervised_taxonomy.tuned.supervised
    assert not tuned_taxonomy.tuned.supervised


def test_tune_taxonomy_texts_in_html_give_same_tuning(classifier, tuned_taxonomy):
    html_texts = [f"<html><body><p>{text}</p></body></html>" for text in TEXTS]
    assert tune_taxonomy(classifier, TAXONOMY, html_texts).tuned == tuned_taxonomy.tuned


def test_tune_taxonomy_changes_scores(classifier, tuned_taxonomy):
    assert np.abs(classifier.scores(TEXTS, tuned_taxonomy) - classifier.scores(TEXTS, TAXONOMY)).max() > 0.05


def test_tune_taxonomy_already_tuned_ignores_previous_tuning(classifier, tuned_taxonomy):
    previously_tuned = tune_taxonomy(classifier, TAXONOMY, TEXTS[:20])
    assert len({TAXONOMY.version, previously_tuned.version, tuned_taxonomy.version}) == 3
    assert tune_taxonomy(classifier, previously_tuned, TEXTS).version == tuned_taxonomy.version


def test_scores_tuned_label_do_not_depend_on_other_labels(classifier, tuned_taxonomy):
    single_label_taxonomy = tuned_taxonomy.model_copy(update={"labels": tuned_taxonomy.labels[1:2]})
    scores = classifier.scores(TEXTS, single_label_taxonomy)[:, 0]
    assert scores == pytest.approx(classifier.scores(TEXTS, tuned_taxonomy)[:, 1], abs=1e-4)
    assert np.abs(scores - classifier.scores(TEXTS, TAXONOMY)[:, 1]).max() > 0.05


def test_scores_renamed_label_ignore_tuning_with_warning(classifier, tuned_taxonomy, caplog):
    renamed_taxonomy = tuned_taxonomy.model_copy(update={"labels": [{"id": "sports", "name": "music"}]})
    expected = classifier.scores(TEXTS, Taxonomy(labels=["music"]))
    assert classifier.scores(TEXTS, renamed_taxonomy) == pytest.approx(expected)
    assert "changed after tuning" in caplog.text


def test_scores_different_model_ignore_tuning_with_warning(tiny_pair_model, tuned_taxonomy, caplog):
    pair_classifier = Classifier(tiny_pair_model, "cpu")
    with caplog.at_level(logging.WARNING):
        assert pair_classifier.scores(TEXTS, tuned_taxonomy) == pytest.approx(pair_classifier.scores(TEXTS, TAXONOMY))
    assert f"tuned.model is {tuned_taxonomy.tuned.model!r}" in caplog.text


def test_tune_taxonomy_cross_encoder_raises(tiny_pair_model):
    with pytest.raises(TopicstreamError, match="no label embeddings"):
        tune_taxonomy(Classifier(tiny_pair_model, "cpu"), TAXONOMY, TEXTS)


def test_tune_taxonomy_identical_texts_gives_finite_scores(classifier):
    taxonomy = tune_taxonomy(classifier, TAXONOMY, ["rain"] * 20)
    assert np.isfinite(classifier.scores(TEXTS, taxonomy)).all()


@pytest.mark.parametrize("flagged_text", ["今天", "thanks"])
def test_tune_taxonomy_too_few_scorable_texts_raises(classifier, flagged_text):
    with pytest.raises(TopicstreamError, match="there are 2"):
        tune_taxonomy(classifier, TAXONOMY, TEXTS[:2] + [flagged_text] * 20)
