"""The files that commit 28ba4ad stored load in the current code and give the recorded outputs."""

import gzip
import json

import numpy as np
import pytest

from tests.contract import samples
from tests.contract.cli import invoke_cli, parse_json_lines
from tests.contract.names import read_tensor_keys
from tests.contract.samples import SAMPLES_DIRECTORY, read_sample, restore_model, score_texts
from topicstream import read_taxonomy

CORPUS = SAMPLES_DIRECTORY / "corpus.jsonl.gz"
FLOAT32_TOLERANCE = 1e-3


def assert_scores_match(actual, expected, tolerance=samples.QUANTIZATION_TOLERANCE):
    np.testing.assert_allclose(actual["scores"], expected["scores"], rtol=0, atol=tolerance)


def read_corpus_rows(path):
    return parse_json_lines(gzip.decompress(path.read_bytes()).decode())


@pytest.mark.parametrize("name", samples.MODEL_NAMES)
def test_model_directory_in_format_1_gives_recorded_output(name, expected, tmp_path):
    actual = score_texts(restore_model(name, tmp_path))
    assert actual["model"] == expected[name]["model"]
    assert_scores_match(actual, expected[name])


@pytest.mark.parametrize("name", samples.BUNDLED_MODEL_NAMES)
def test_bundled_model_by_name_gives_recorded_output(name, expected):
    actual = score_texts(name)
    assert actual["model"] == expected[name]["model"]
    assert_scores_match(actual, expected[name])


@pytest.mark.parametrize(("name", "recipe"), [("pair-lora", "te-wiki"), ("pair-full", "paper")])
@pytest.mark.slow
def test_train_on_format_1_corpus_writes_released_tensor_keys(name, recipe, tmp_path):
    options = "--recipe", recipe, "--backbone", SAMPLES_DIRECTORY / "backbone", "--steps", 1, "--device", "cpu"
    invoke_cli("train", CORPUS, "--out", tmp_path, "--limit", 8, *options)
    released_keys = read_tensor_keys(SAMPLES_DIRECTORY / "models" / name / "delta.safetensors")
    assert read_tensor_keys(tmp_path / "delta.safetensors") == released_keys


@pytest.mark.parametrize("name", samples.BASELINE_NAMES)
def test_baseline_directory_in_format_1_gives_recorded_output(name, expected):
    actual = score_texts(f"baseline:{SAMPLES_DIRECTORY / 'baselines' / name}")
    assert actual["model"] == expected[name]["model"]
    assert_scores_match(actual, expected[name], FLOAT32_TOLERANCE)


@pytest.mark.parametrize("name", samples.LSTM_TAGGER_NAMES)
def test_lstm_tagger_with_format_1_tensor_keys_gives_recorded_scores(name, expected, tmp_path):
    actual = score_texts(f"baseline:{samples.restore_lstm_tagger(name, tmp_path)}")
    assert_scores_match(actual, expected[name], FLOAT32_TOLERANCE)


def test_tuned_taxonomy_in_format_1_keeps_every_field():
    taxonomy = read_taxonomy(SAMPLES_DIRECTORY / "taxonomies" / "tuned.json")
    stored = read_sample("taxonomies/tuned.json")
    defaults = {"parent": None, "description": None, "keywords": [], "examples": [], "threshold": None}
    actual = json.loads(taxonomy.model_dump_json())
    assert actual["tuned"] == stored["tuned"] | {"supervised": None}
    assert all(actual[name] == stored[name] for name in ("mode", "threshold", "max_topics"))
    for label, stored_label in zip(actual["labels"], stored["labels"], strict=True):
        assert label.items() >= (defaults | stored_label).items()


def test_tuned_taxonomy_in_format_1_gives_recorded_scores(embedding_directory, expected):
    assert_scores_match(score_texts(embedding_directory, "tuned"), expected["tuned"])


def test_tuned_taxonomy_in_format_1_applies_to_every_label(embedding_directory):
    """A label whose stored `wording` hash no longer matches gets its untuned scores."""
    tuned, untuned = (np.array(score_texts(embedding_directory, name)["scores"]) for name in ("tuned", "nested"))
    assert (tuned != untuned).any(axis=0).all()


def test_corpus_in_format_1_builds_recorded_esa_baseline(expected, tmp_path):
    invoke_cli("baseline", "esa", CORPUS, "--out", tmp_path)
    assert_scores_match(score_texts(f"baseline:{tmp_path}"), expected["esa"], FLOAT32_TOLERANCE)


def test_wiki_build_from_stored_dump_keeps_released_row_fields(tmp_path):
    corpus = tmp_path / "corpus.jsonl.gz"
    dump = SAMPLES_DIRECTORY / "inputs" / "pages.xml.bz2"
    invoke_cli("wiki", "build", dump, "--root-category", "Topics", "--out", corpus)
    for row, released_row in zip(read_corpus_rows(corpus), read_corpus_rows(CORPUS), strict=True):
        assert row.items() >= released_row.items()
