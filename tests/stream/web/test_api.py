"""The /v1 routes: classification, ranking, request validation, taxonomies and the live feed."""

import dataclasses
import json
import re
from urllib.parse import quote

import pytest

from tests.support.http_server import ACME_TAXONOMY
from tests.support.waiting import wait_until
from topicstream.schemas.taxonomy import Taxonomy, parse_taxonomy
from topicstream.scorer.classifier import Classifier
from topicstream.stream.pipeline.live_feed import MAX_RECENT_EVENTS
from topicstream.stream.web import api
from topicstream.stream.web.messages import MAX_BODY_BYTES

TEXTS = ["The bank raised rates.", "A late goal won the match.", "Rain is due."]


def get_scores_by_id(labels):
    return {label["id"]: label["score"] for label in labels}


def classify_first_text(server, **fields):
    """Send TEXTS[0] with the request `fields`, and return its result."""
    _, response = server.send_request("/v1/classify", {"texts": TEXTS[:1], **fields})
    [result] = response["results"]
    return result


@pytest.mark.parametrize("model", [None, "pair"])
@pytest.mark.parametrize("taxonomy_field", [{"tenant": "acme"}, {"taxonomy": ACME_TAXONOMY.to_dict()}])
def test_classify_valid_request_matches_classifier(server, classifiers, model, taxonomy_field):
    status, response = server.send_request("/v1/classify", {"texts": TEXTS, "model": model, **taxonomy_field})
    expected = classifiers[model or "fast"].classify(TEXTS, ACME_TAXONOMY)
    assert status == 200
    assert response["results"] == [dataclasses.asdict(result) | {"ranking": []} for result in expected]


def test_ranking_all_labels_has_classifier_scores_in_descending_order(server, classifiers):
    ranking = classify_first_text(server, tenant="acme", ranking=5)["ranking"]
    [expected_scores] = classifiers["fast"].scores(TEXTS[:1], ACME_TAXONOMY)
    expected = dict(zip(["Sports", "biz", "fin"], expected_scores, strict=True))
    assert get_scores_by_id(ranking) == pytest.approx(expected, abs=1e-3)
    scores = [label["score"] for label in ranking]
    assert scores == sorted(scores, reverse=True)


def test_ranking_labels_above_threshold_equal_topics(server):
    result = classify_first_text(server, tenant="acme", ranking=5)
    above_threshold = [label for label in result["ranking"] if label["score"] >= label["threshold"]]
    assert get_scores_by_id(result["topics"]) == get_scores_by_id(above_threshold)


def test_ranking_nested_taxonomy_has_thresholds_and_paths(server):
    ranking = classify_first_text(server, tenant="acme", ranking=5)["ranking"]
    assert {label["id"]: (label["threshold"], label["path"]) for label in ranking} == {
        "Sports": (0.25, []),
        "biz": (0.25, []),
        "fin": (0.0, ["biz"]),
    }


@pytest.mark.download
@pytest.mark.parametrize("settings", [{}, {"min_confidence": 0.05}, {"threshold": 0.1}])
def test_ranking_labels_that_meet_both_minimums_equal_topics(server, settings):
    classifier = server.classifiers["fast"] = Classifier(device="cpu")
    taxonomy = Taxonomy(labels=["Banking", "Finance", "Sports", "Weather"], **settings)
    result = classify_first_text(server, taxonomy=taxonomy.to_dict(), ranking=4)
    [expected_confidences] = classifier.classify_with_scores(TEXTS[:1], taxonomy).confidences
    ranking = sorted(result["ranking"], key=lambda label: label["id"])
    assert [label["confidence"] for label in ranking] == pytest.approx(expected_confidences, abs=1e-4)
    selected = [
        label
        for label in result["ranking"]
        if label.pop("threshold") <= label["score"] and label.pop("min_confidence") <= label["confidence"]
    ]
    assert selected == result["topics"] != []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"min_confidence": 0.3}, (0, 0.3)),
        ({"threshold": 0.2}, (0.2, 0)),
        ({"threshold": 0.2, "min_confidence": 0.3}, (0.2, 0.3)),
        ({"mode": "single"}, (0, 0)),
        ({"mode": "single", "min_confidence": 0.3}, (0, 0.3)),
    ],
)
def test_ranking_reports_minimums_that_apply(server, settings, expected):
    [label] = classify_first_text(server, taxonomy={"labels": ["Oil"], **settings}, ranking=1)["ranking"]
    assert (label["threshold"], label["min_confidence"]) == expected


def test_ranking_without_minimums_reports_default_of_model(server, classifiers):
    [label] = classify_first_text(server, taxonomy={"labels": ["Oil"]}, ranking=1)["ranking"]
    expected = round(float(classifiers["fast"].model.calibrator.min_confidence), 6)
    assert (label["threshold"], label["min_confidence"]) == (0, expected)


def test_ranking_below_label_count_returns_top_labels(server):
    full_ranking = classify_first_text(server, tenant="acme", ranking=5)["ranking"]
    assert classify_first_text(server, tenant="acme", ranking=1)["ranking"] == full_ranking[:1]


def test_ranking_near_ties_has_same_order_as_topics(server):
    taxonomy = {"labels": [f"the {'topic ' * 30}{index}" for index in range(300)], "threshold": 0.0, "max_topics": 99}
    result = classify_first_text(server, taxonomy=taxonomy, ranking=99)
    assert [label["id"] for label in result["ranking"]] == [topic["id"] for topic in result["topics"]]


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_reason", "message_pattern"),
    [
        (b'{"texts": [', 400, "invalid_json", "JSON"),
        (b'{"texts": ["\\ud800"]}', 400, "invalid_encoding", "UTF-8"),
        (b"[]", 400, "invalid_request", "object"),
        (b"[" * 200 + b"]" * 200, 400, "too_deep", "limit"),
        ({"text": "x", "tenant": "acme"}, 400, "invalid_request", "text: unknown field"),
        ({"texts": ["x"]}, 400, "invalid_request", "either taxonomy or tenant"),
        ({"texts": ["x", " "], "tenant": "acme"}, 400, "invalid_request", r"texts\[1\]"),
        ({"texts": ["x"] * 1001, "tenant": "acme"}, 400, "invalid_request", "1000"),
        ({"texts": ["x"] * 3, "tenant": "acme", "ranking": 10_000}, 400, "invalid_request", "20,000"),
        ({"texts": ["x"], "taxonomy": {"labels": ["a", "a"]}}, 400, "invalid_request", r"labels\[1\].id"),
        ({"texts": ["x"], "tenant": "acme", "model": "org/other"}, 400, "unknown_model", "fast, pair"),
        ({"texts": ["x"], "tenant": 7}, 404, "unknown_tenant", "'7'"),
        ({"texts": ["x" * MAX_BODY_BYTES], "tenant": "acme"}, 413, "too_large", "4,194,304"),
        ([b" " * 2**20] * 5, 413, "too_large", "4,194,304"),  # A list is sent chunked, with no Content-Length.
    ],
    ids=lambda value: str(value)[:20],
)
def test_classify_invalid_request_returns_cause(server, body, expected_status, expected_reason, message_pattern):
    status, response = server.send_request("/v1/classify", body)
    assert (status, response["reason"]) == (expected_status, expected_reason)
    assert re.search(message_pattern, response["message"])


def test_classify_wrong_content_encoding_returns_400(server):
    assert server.send_request("/v1/classify", b"not gzip", {"Content-Encoding": "gzip"})[0] == 400


def test_get_taxonomy_unknown_tenant_while_table_loads_returns_503(server):
    server.readiness_errors.append("The table is loading.")
    assert server.send_request("/v1/taxonomies/globex")[0] == 503


@pytest.mark.parametrize("tenant", ["a/b", "{x} 100% é?#", "%2F"])
def test_get_taxonomy_tenant_with_reserved_characters_returns_taxonomy(server, tenant):
    taxonomy = server.taxonomies[tenant] = Taxonomy(labels=["Oil"])
    assert server.send_request("/v1/taxonomies") == (200, {"tenants": sorted(["acme", tenant])})
    with server.open_response(f"/v1/taxonomies/{quote(tenant, safe='')}") as response:
        assert parse_taxonomy(response.read()).version == taxonomy.version
        assert response.getheader("ETag") == f'"{taxonomy.version}"'


@pytest.mark.parametrize(("method", "body"), [("DELETE", None), ("PUT", {"labels": ["x"]})])
def test_taxonomy_route_write_method_returns_405(server, method, body):
    status, response = server.send_request("/v1/taxonomies/acme", body, method=method)
    assert (status, response["reason"]) == (405, "wrong_method")


def test_live_feed_event_burst_sends_exact_counts_with_latest_events(server):
    server.taxonomies |= {tenant: Taxonomy(labels=[tenant], mode="single") for tenant in ["initech", "globex"]}
    texts = [f"text {index}" for index in range(120)]
    with server.open_response("/v1/live/initech") as response:
        updates = (json.loads(line.removeprefix(b"data: ")) for line in response if line.strip())
        assert next(updates)["total"] == 0
        server.publish_texts("globex", ["Another tenant's text"])
        server.publish_texts("initech", texts)
        update = next(updates)
    assert (update["total"], update["counts"]) == (120, [{"id": "initech", "name": "initech", "count": 120}])
    assert [event["excerpt"] for event in update["recent"]] == texts[-MAX_RECENT_EVENTS:]
    wait_until(lambda: len(server.live_feed) == 0, "the subscriber to be removed")


def test_live_feed_over_subscriber_limit_returns_429(server, monkeypatch):
    monkeypatch.setattr(api, "MAX_SUBSCRIBERS", 1)
    with server.open_response("/v1/live/acme"):
        assert server.send_request("/v1/live/acme")[0] == 429


def test_live_feed_open_subscription_does_not_block_shutdown(server):
    with server.open_response("/v1/live/acme"):
        assert len(server.live_feed) == 1
        server.stop()
        assert len(server.live_feed) == 0
