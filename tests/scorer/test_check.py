import json

import pytest
from typer.testing import CliRunner

from topicstream import Classifier, Taxonomy
from topicstream.cli import app
from topicstream.schemas.events import Result, Topic
from topicstream.scorer.tuning import check
from topicstream.scorer.tuning.check import check_label_frequency, check_label_similarity, check_thresholds
from topicstream.scorer.tuning.wording_check import check_languages, check_wording

is_word = {"tax", "nba", "it", "tv"}.__contains__
TREE = [
    "music",
    "sports",
    *(
        {"id": f"{parent}/{name}", "name": name, "parent": parent}
        for parent in ("music", "sports")
        for name in ("rain", "Other")
    ),
]


@pytest.fixture(scope="module")
def model(tiny_model):
    return Classifier(tiny_model, "cpu").model


def summarize_findings(findings):
    return [(finding.code, *finding.labels) for finding in findings]


def build_results(taxonomy, topic_ids):
    topics = [Topic(topic_id, topic_id, 1, list(taxonomy.paths[topic_id]), 1) for topic_id in topic_ids]
    return [Result([topic], taxonomy.version, "model", []) for topic in topics]


@pytest.mark.parametrize(
    ("label", "code"),
    [
        ({"name": "Not billing"}, "negated_name"),
        ({"name": "Non-billing"}, "negated_name"),
        ({"name": "Not refunds"}, "negated_name"),
        ({"name": "Everything except refunds"}, "negated_name"),
        ({"name": "Support", "description": "Not invoices"}, "negated_description"),
        ({"name": "Other"}, "fallback_name"),
        ({"name": "General enquiries"}, "vague_name"),
        ({"name": "Off-topic"}, "vague_name"),
        *(({"name": name}, "opaque_acronym") for name in ["RMA", "IT", "2FA", "M&A", "SLAs", "K.Y.C.", "PTO requests"]),
    ],
)
def test_check_wording_misread_label_gets_finding(label, code):
    findings = check_wording(Taxonomy(labels=["Billing", "Delivery", label]), is_word)
    assert summarize_findings(findings) == [(code, label["name"])]


@pytest.mark.parametrize(
    "label",
    [
        *("Non-fiction", "Not received", "Not heating", "Not as described", "Card not working", "No signal"),
        *("TAX", "NBA", "TV", "REFUNDS", "2024", "VPN access", "General liability"),
        {"name": "RMA", "description": "Returns of faulty units"},
        {"name": "PTO", "keywords": ["vacation"]},
        {"name": "Other", "fallback": True},
        {"name": "Not billing", "fallback": True},
        {"name": "Lost parcels", "description": "Parcel not delivered", "exclude": ["refunds"]},
    ],
    ids=str,
)
def test_check_wording_clear_label_gets_no_finding(label):
    assert list(check_wording(Taxonomy(labels=["Billing", "Fiction", label]), is_word)) == []


def test_check_wording_negated_description_reports_how_it_is_read():
    taxonomy = Taxonomy(labels=[{"name": "Billing", "description": "Invoices. Not refunds or returns."}])
    (finding,) = check_wording(taxonomy, is_word)
    assert "the description 'Invoices', with exclude set to ['refunds', 'returns']" in finding.message


@pytest.mark.parametrize(
    ("languages", "expected_ids"), [({"en"}, ["Rückerstattung", "天气"]), ({"en", "de"}, ["天气"]), (None, ["天气"])]
)
def test_check_languages_reports_labels_outside_model_languages(model, monkeypatch, languages, expected_ids):
    monkeypatch.setattr(model, "languages", languages and frozenset(languages))
    labels = ["Billing", "Rückerstattung", "天气", {"name": "Versand", "description": "Late or lost parcels"}]
    findings = check_languages(Taxonomy(labels=labels), model, is_word)
    assert summarize_findings(findings) == [("unreadable", label_id) for label_id in expected_ids]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"threshold": 0.9}, []),
        ({"mode": "single"}, []),
        ({"mode": "single", "threshold": 0.9}, [("unused_threshold",)]),
        ({"mode": "single", "tuned": {"model": "m", "labels": {}}}, [("unused_threshold", "a")]),
    ],
)
def test_check_thresholds_reports_those_that_single_mode_ignores(fields, expected):
    taxonomy = Taxonomy(labels=[{"name": "a", "threshold": 0.7}, "b"], **fields)
    assert summarize_findings(check_thresholds(taxonomy)) == expected


@pytest.mark.parametrize("batch_size", [1, 2, 1024])
def test_check_label_similarity_skips_ancestors_homonyms_and_fallbacks(model, monkeypatch, batch_size):
    monkeypatch.setattr(check, "_LABEL_BATCH_SIZE", batch_size)
    monkeypatch.setattr(check, "SIMILARITY_THRESHOLD", 0.001)
    labels = [
        {"id": "grandchild", "name": "rain", "parent": "child"},
        {"id": "root", "name": "rain"},
        {"id": "child", "name": "rain", "parent": "root"},
        {"id": "homonym", "name": "rain", "parent": "grandchild"},
        {"id": "fallback", "name": "rain", "fallback": True},
    ]
    assert list(check_label_similarity(Taxonomy(labels=labels), model)) == []


def test_check_label_similarity_same_name_is_reported_only_under_same_parent(model, monkeypatch):
    monkeypatch.setattr(check, "SIMILARITY_THRESHOLD", 0.999)  # unrelated labels are similar in a random model
    taxonomy = Taxonomy(labels=[*TREE, {"id": "duplicate", "name": "Rain", "parent": "music"}])
    findings = list(check_label_similarity(taxonomy, model))
    assert summarize_findings(findings) == [("alike", "music/rain", "duplicate")]
    assert "'music > rain' and 'music > Rain'" in findings[0].message


def test_check_label_frequency_skips_ancestors_homonyms_and_fallbacks():
    taxonomy = Taxonomy(labels=[*TREE, "finance"])
    findings = check_label_frequency(taxonomy, build_results(taxonomy, ["music/rain", "sports"]))
    assert summarize_findings(findings) == [("never_fires", "finance")]


def test_check_label_frequency_skips_similar_labels_and_those_below_max_depth():
    taxonomy = Taxonomy(labels=[*TREE, "finance"], max_depth=1)
    assert list(check_label_frequency(taxonomy, build_results(taxonomy, ["music", "sports"]), {"finance"})) == []


@pytest.mark.parametrize(("topic_id", "advice"), [("music", "raise min_confidence"), ("Other", "It is a fallback")])
def test_check_label_frequency_label_of_nearly_all_texts_gets_advice(topic_id, advice):
    taxonomy = Taxonomy(labels=["music", "Other"])
    (finding,) = check_label_frequency(taxonomy, build_results(taxonomy, [topic_id] * 18 + ["music", "Other"]))
    assert (finding.code, finding.labels) == ("nearly_always_fires", [topic_id])
    assert advice in finding.message


@pytest.mark.download
def test_check_command_reports_every_misread_label(tmp_path):
    path = tmp_path / "topics.csv"
    path.write_text(
        "name,description\nBilling,\nNot billing,\nOther,\nRMA,\nPTO,\nRückerstattung,\n"
        'Technical support,"Not billing, invoices or payments"\n',
        encoding="utf-8",
    )
    result = CliRunner().invoke(app, ["taxonomy", "check", str(path)])
    assert result.exit_code == 0, result.output
    warnings = {(warning["code"], *warning["labels"]) for warning in map(json.loads, result.stdout.splitlines())}
    assert {warning for warning in warnings if warning[0] != "alike"} == {
        ("negated_name", "Not billing"),
        ("fallback_name", "Other"),
        ("opaque_acronym", "RMA"),
        ("opaque_acronym", "PTO"),
        ("unreadable", "Rückerstattung"),
        ("negated_description", "Technical support"),
    }
