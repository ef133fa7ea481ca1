import random

import numpy as np
import pytest

from tests.support.samples import generate_text
from topicstream import Classifier, Taxonomy
from topicstream.scorer.label_text import build_label_texts
from topicstream.scorer.model_names import CASCADE_MODEL, FAST_MODEL, PAIR_MODEL
from topicstream.scorer.models import bi_encoder, cross_encoder
from topicstream.scorer.negation import parse_description
from topicstream.scorer.tuning.tune import tune_taxonomy

TEXTS = [generate_text(random.Random(seed), 2, 6) for seed in range(20)]
TEXTS.append(generate_text(random.Random(0), 300, 300))  # several windows
LABELS = [
    {"name": "sports", "exclude": ["rain", f"{TEXTS[0]}."]},
    {"name": "finance"},
    {"name": "weather", "description": "Rain. Not music or sports."},
    {"name": "music", "exclude": [f"{TEXTS[1]}."]},
]
PLAIN_LABELS = ["sports", "finance", {"name": "weather", "description": "Rain"}, "music"]

CHARGE_TEXT = "My card was charged twice for the same invoice."
REFUND_TEXT = "I sent the shoes back two weeks ago and still have no refund."
CRASH_TEXT = "I need technical help, the app crashes on startup."
TENNIS_TEXT = "She won the Wimbledon tennis final in straight sets."
FOOTBALL_TEXT = "The striker scored twice as his football team won the cup final."


@pytest.fixture(scope="module", params=["tiny_model", "tiny_pair_model"])
def classifier(request):
    return Classifier(request.getfixturevalue(request.param), "cpu")


@pytest.fixture(scope="module", params=[FAST_MODEL, PAIR_MODEL, CASCADE_MODEL])
def bundled_classifier(request):
    return Classifier(request.param)


def test_scores_exclusions_only_lower_their_own_label(classifier):
    differences = classifier.scores(TEXTS, LABELS) - classifier.scores(TEXTS, PLAIN_LABELS)
    assert differences.max() < 1e-4
    assert differences[:, 1] == pytest.approx(0, abs=1e-4)
    assert differences[:, [0, 2]].min(0).max() < -0.05


def test_scores_exclusion_equal_to_name_removes_label(classifier):
    assert classifier.scores(TEXTS, ["sports"]).max() > 0.1
    assert classifier.scores(TEXTS, [{"name": "sports", "exclude": ["Sports"]}]).max() < 0.01


def test_scores_negated_description_equal_exclude_field(classifier):
    expected = classifier.scores(TEXTS, [{"name": "weather", "description": "Rain", "exclude": ["music", "sports"]}])
    assert classifier.scores(TEXTS, LABELS[2:3]) == pytest.approx(expected, abs=1e-5)


def test_scores_with_exclusions_do_not_depend_on_other_labels_or_texts(classifier):
    expected = classifier.scores(TEXTS, LABELS)
    assert np.hstack([classifier.scores(TEXTS, [label]) for label in LABELS]) == pytest.approx(expected, abs=1e-3)
    assert np.vstack([classifier.scores([text], LABELS) for text in TEXTS]) == pytest.approx(expected, abs=1e-3)


def test_scores_small_exclusion_batches_give_same_values(classifier, monkeypatch):
    expected = classifier.scores(TEXTS, LABELS)
    monkeypatch.setattr(bi_encoder, "_EXCLUSION_BATCH_SIZE", 2)
    monkeypatch.setattr(cross_encoder, "_PAIR_BATCH_SIZE", 3)
    assert Classifier(classifier.model).scores(TEXTS, LABELS) == pytest.approx(expected, abs=1e-3)


def test_prepare_size_is_linear_in_exclusion_count(classifier):
    def measure_size(label_count):
        labels = [
            {"name": f"a{index}", "exclude": [f"b{index}", f"c{index}"]} for index in range(100, 100 + label_count)
        ]
        plain_labels = [label["name"] for label in labels]
        return classifier.prepare(labels).nbytes - classifier.prepare(plain_labels).nbytes

    assert measure_size(200) / measure_size(50) == pytest.approx(4, rel=0.1)


def test_scores_tuning_does_not_override_exclusion(tiny_model, caplog):
    classifier = Classifier(tiny_model, "cpu")
    tuned = tune_taxonomy(classifier, Taxonomy(labels=["sports", "finance"]), TEXTS).to_dict()
    tuned["tuned"]["labels"]["sports"]["bias"] = 50
    assert classifier.scores(TEXTS, Taxonomy(**tuned))[:, 0].min() > 0.99
    tuned["labels"][0]["exclude"] = ["sports"]
    assert classifier.scores(TEXTS, Taxonomy(**tuned))[:, 0].max() < 0.01
    assert "changed after tuning" not in caplog.text


@pytest.mark.parametrize("exclude", [[], ["vouchers"]])
def test_compute_digest_negated_description_keeps_format_1_value(exclude):
    """The expected value is from the release that wrote format 1."""
    label = {"name": "Billing", "parent": "Money", "description": "Invoices and charges. Not refunds or returns. "}
    label |= {"keywords": ["VAT"], "examples": ["Où est ma facture ?"], "exclude": exclude}
    label_text = build_label_texts(Taxonomy(labels=["Money", label]), lambda word: False)[1]
    assert (label_text.description, label_text.compute_digest()) == ("Invoices and charges", "b6af2e8b")


@pytest.mark.download
@pytest.mark.parametrize(
    ("label", "excluded_text", "own_text"),
    [
        ({"name": "Technical support", "description": "Not billing, invoices or payments"}, CHARGE_TEXT, CRASH_TEXT),
        ({"name": "Billing", "description": "Invoices and charges. Not refunds or returns."}, REFUND_TEXT, CHARGE_TEXT),
        ({"name": "Sports", "exclude": ["tennis"]}, TENNIS_TEXT, FOOTBALL_TEXT),
        ({"name": "Sports", "exclude": [TENNIS_TEXT]}, TENNIS_TEXT, FOOTBALL_TEXT),
    ],
)
def test_classify_excluded_text_loses_label_and_own_text_does_not(bundled_classifier, label, excluded_text, own_text):
    positive_label = {"name": label["name"], "description": parse_description(label.get("description", ""))[0]}
    results, scores, _ = bundled_classifier.classify_with_scores([excluded_text, own_text], [label, "Astronomy"])
    assert label["name"] not in [topic.name for topic in results[0].topics]
    assert scores[0, 0] < 0.01
    # te-wiki matches CHARGE_TEXT almost as well to "refunds" as to "billing", so its score falls, but not below 0.5.
    assert scores[1, 0] >= min(0.5, bundled_classifier.scores([own_text], [positive_label])[0, 0] - 0.01)


@pytest.mark.download
def test_scores_clear_match_is_unchanged_by_exclusion(bundled_classifier):
    labels = ["Sports", {"id": "excluding", "name": "Sports", "exclude": ["tennis", TENNIS_TEXT]}]
    plain_score, score = bundled_classifier.scores([FOOTBALL_TEXT], labels)[0]
    assert score == pytest.approx(plain_score, abs=0.01)
