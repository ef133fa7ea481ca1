"""The `worker` command with a real model."""

import csv

import orjson
import pytest

from tests.support.deployment import Deployment
from tests.support.email_forms import EMAIL_FORMS
from tests.support.waiting import wait_until
from tests.support.worker_process import ROOT
from topicstream import read_taxonomy
from topicstream.schemas.events import serialize_topic_event
from topicstream.schemas.taxonomy import parse_taxonomy
from topicstream.scorer.classifier import Classifier
from topicstream.scorer.model_names import FAST_MODEL
from topicstream.stream.worker.metrics import Metrics

TEXTS = [
    "The bank rates rose",
    "A goal in the football match",
    "Rain fell on the train",
    "雨が降っています",
    "song " * 5000,
]
TAXONOMIES = {
    "acme": {"labels": ["Sports", "Business", {"name": "Finance", "parent": "Business"}], "threshold": 0},
    "globex": {"labels": ["Weather", "Music", "Travel"], "mode": "single"},
    "initech": {"labels": [f"topic {index}" for index in range(5595)], "threshold": 0, "max_topics": 5595},
}


def pop_values(topic_event, field):
    """Remove `field` from each topic in `topic_event`, and return its values by topic id."""
    return {topic["id"]: topic.pop(field) for topic in topic_event["topics"]}


def test_worker_command_on_new_topics_publishes_same_results_as_classifier(kafka, tmp_path, tiny_model):
    events = [
        {"id": f"{tenant}-{index}", "tenant": tenant, "text": text, "metadata": {"index": index}}
        for index, text in enumerate(TEXTS)
        for tenant in TAXONOMIES
    ]
    with Deployment(kafka, tmp_path) as deployment:
        worker = deployment.start_worker(tiny_model, ready=False)
        classifier = Classifier(tiny_model, "cpu")
        worker.wait_until_ready()
        for tenant, taxonomy in TAXONOMIES.items():
            deployment.put_taxonomy(tenant, taxonomy)
        deployment.send_events(*events)
        deployment.results.wait_for_records(len(events))
        wait_until(lambda: deployment.get_lag() == 0)
        assert worker.terminate() == 0
        assert [path.suffix for path in tmp_path.iterdir()] == [".log"]  # no files in its working directory
        results_by_id = {record.id: record.json for record in deployment.results.read_all_records()}
        assert len(deployment.results.records) == len(events)

    for event in events:
        [result] = classifier.classify([event["text"]], parse_taxonomy(TAXONOMIES[event["tenant"]]))
        expected = orjson.loads(serialize_topic_event(event["id"], event["tenant"], result, event["metadata"]))
        actual = results_by_id[event["id"]]
        for field in ("score", "confidence"):
            assert pop_values(actual, field) == pytest.approx(pop_values(expected, field), abs=0.01)
        for topic_event in (actual, expected):
            topic_event["topics"].sort(key=lambda topic: topic["name"])
        assert actual == expected
    assert results_by_id["acme-0"]["topics"]
    assert results_by_id["acme-3"]["flags"] == ["unreadable"]


@pytest.mark.download
def test_worker_with_bundled_model_gives_html_tickets_topics_of_bare_tickets(kafka, tmp_path):
    with (ROOT / "examples" / "tickets.csv").open(encoding="utf-8", newline="") as file:
        tickets = {row["id"]: row["text"] for row in csv.DictReader(file)}
    form_names = [name for name in EMAIL_FORMS if "html" in name]
    html_texts = {f"{id} {name}": EMAIL_FORMS[name](text) for id, text in tickets.items() for name in form_names}
    texts = tickets | html_texts | {"thanks": "thanks", "html thanks": EMAIL_FORMS["outlook_html"]("Thanks!")}
    taxonomy = read_taxonomy(ROOT / "examples" / "topics.csv")
    with Deployment(kafka, tmp_path) as deployment:
        deployment.start_worker(FAST_MODEL, device="cpu")
        deployment.put_taxonomy("acme", taxonomy.to_json())
        deployment.send_events(*({"id": id, "tenant": "acme", "text": text} for id, text in texts.items()))
        events = {record.id: record.json for record in deployment.results.wait_for_records(len(texts))}

    confidences = {id: {topic["id"]: topic["confidence"] for topic in events[id]["topics"]} for id in texts}
    assert len(form_names) >= 5
    for id in html_texts:
        assert confidences[id] == pytest.approx(confidences[id.split()[0]], abs=0.02), id
        assert events[id]["flags"] == []
    assert all(0 < confidence <= 1 for id in texts for confidence in confidences[id].values())
    for ticket_id, expected_id in {"1": "billing", "7": "refunds", "17": "login", "22": "bugs"}.items():
        assert events[f"{ticket_id} outlook_html"]["topics"][0]["id"] == expected_id
    for id in ("thanks", "html thanks"):
        assert (events[id]["topics"], events[id]["flags"]) == ([], ["no_content"])


def test_manual_lists_every_metric():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    metric_names = [family.name for family in Metrics().registry.collect() if family.name.startswith("topicstream")]
    assert metric_names
    assert [name for name in metric_names if name not in manual] == []
