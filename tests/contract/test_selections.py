"""A threshold that a tenant wrote selects the same topics as in commit 28ba4ad."""

import json

import pytest
import torch

from tests.contract.samples import TEXTS, read_sample
from tests.contract.write_selections import NAMES, SELECTIONS_PATH, TAXONOMIES
from topicstream import Classifier, Taxonomy
from topicstream.schemas.taxonomy import parse_taxonomy

RECORDED = json.loads(SELECTIONS_PATH.read_text())


@pytest.fixture
def select_topics(embedding_directory, monkeypatch):
    """Return a function that classifies TEXTS with given scores, because computed scores depend on the CPU."""
    classifier = Classifier(embedding_directory, "cpu")

    def select(taxonomy, scores):
        monkeypatch.setattr(classifier.model, "score", lambda groups: [torch.tensor(scores)])
        return [[[topic.id, topic.score] for topic in result.topics] for result in classifier.classify(TEXTS, taxonomy)]

    return select


@pytest.mark.parametrize("name", TAXONOMIES)
def test_threshold_written_by_tenant_selects_recorded_topics(name, select_topics):
    taxonomy = Taxonomy(**TAXONOMIES[name])
    stored_taxonomy = parse_taxonomy(taxonomy.to_json())
    assert stored_taxonomy == taxonomy
    assert select_topics(stored_taxonomy, RECORDED[name]["scores"]) == RECORDED[name]["topics"]


@pytest.mark.parametrize("name", [name for name in TAXONOMIES if name != "half_without_format_version"])
def test_taxonomy_with_thresholds_keeps_recorded_version(name):
    assert Taxonomy(**TAXONOMIES[name]).version == RECORDED[name]["version"]


def test_explicit_half_threshold_has_other_version_and_topics_than_stored_default(select_topics):
    """Compiled taxonomies are cached by version, so taxonomies that select differently must not share one."""
    fields, recorded = TAXONOMIES["half_without_format_version"], RECORDED["half_without_format_version"]
    stored_default = Taxonomy(**fields, format_version=1)
    assert stored_default.version == recorded["version"] != Taxonomy(**fields).version
    assert select_topics(stored_default, recorded["scores"]) != recorded["topics"]


def test_format_1_table_records_keep_their_versions():
    records = [record for record in read_sample("kafka/table.json") if record["value"]]
    taxonomies = [parse_taxonomy(record["value"].encode()) for record in records]
    expected_versions = [dict(record["headers"])["taxonomy.version"] for record in records]
    assert [taxonomy.version for taxonomy in taxonomies] == expected_versions
    assert [parse_taxonomy(taxonomy.to_json()).version for taxonomy in taxonomies] == expected_versions
    assert taxonomies[0] == Taxonomy(labels=NAMES)  # its stored threshold of 0.5 is read as unset
