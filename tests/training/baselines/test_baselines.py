import gzip
import json
import random
import re
from hashlib import sha256

import numpy as np
import pytest
from safetensors.numpy import save

from tests.support.commands import invoke_cli
from topicstream import Classifier, Taxonomy, TopicstreamError
from topicstream.cli.datasets import read_datasets
from topicstream.schemas.errors import InvalidInputError
from topicstream.training.baselines.word_vectors import read_word2vec

WORDS_BY_LABEL = {
    "sport": ["goal", "match", "team"],
    "finance": ["bank", "bond", "share"],
    "weather": ["rain", "wind", "snow"],
    "music": ["song", "band", "drum"],
    "food": ["soup", "rice", "cake"],
    "travel": ["hotel", "train", "beach"],
}


def serialize_word2vec(vectors, is_binary=False):
    def serialize_vector(vector):
        return np.array(vector, "<f4").tobytes() if is_binary else " ".join(map(str, vector)).encode()

    entries = b"".join(word.encode() + b" " + serialize_vector(vector) + b"\n" for word, vector in vectors.items())
    return f"{len(vectors)} {len(next(iter(vectors.values())))}\n".encode() + entries


def write_rows(path, rows):
    path.write_text("".join(json.dumps({"text": text, "labels": labels}) + "\n" for text, labels in rows))


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    """Write vectors.txt, with one cluster for each label's words, and corpus.jsonl to the working directory."""
    monkeypatch.chdir(tmp_path)
    numpy_rng, rng = np.random.default_rng(0), random.Random(0)
    vectors = {
        word: np.eye(8)[axis] + numpy_rng.normal(0, 0.05, 8)
        for axis, (label, words) in enumerate(WORDS_BY_LABEL.items())
        for word in (label, *words)
    }
    (tmp_path / "vectors.txt").write_bytes(serialize_word2vec(vectors))
    rows = [
        (" ".join(rng.choices([label, *WORDS_BY_LABEL[label]], k=3)), [label]) for label in list(WORDS_BY_LABEL) * 60
    ]
    write_rows(tmp_path / "corpus.jsonl", rows)


@pytest.mark.parametrize("filename", ["v.txt", "v.bin", "v.bin.gz"])
def test_word_vectors_score_is_cosine_of_mean_vectors(tmp_path, filename):
    vectors = {"the": [9, -9], "New_York": [1, 1], "goal": [3, 0], "bank": [0, 4], "sport": [1, 0]}
    content = serialize_word2vec(vectors, is_binary=".bin" in filename)
    (tmp_path / filename).write_bytes(gzip.compress(content) if filename.endswith(".gz") else content)
    classifier = Classifier(read_word2vec(tmp_path / filename, 10))
    scores = classifier.scores(["The GOAL, the bank"], Taxonomy(labels=["Sport", "Bank", "Unknown"]))
    assert scores[0] == pytest.approx([0.6, 0.8, 0], abs=1e-4)


def test_word_vectors_flag_text_without_known_words_as_unreadable(tmp_path):
    classifier = Classifier(read_word2vec(tmp_path / "vectors.txt", 10))
    assert list(classifier.classify(["unknown words"], Taxonomy(labels=["Sport"]))[0].flags) == ["unreadable"]


def test_word_vectors_ignore_component_common_to_all_words(tmp_path):
    vectors = {"goal": [1, 9], "bank": [-1, 9], "sport": [2, 9], "finance": [-2, 9]}
    (tmp_path / "v.txt").write_bytes(serialize_word2vec(vectors))
    invoke_cli("baseline", "word-vectors", "v.txt", "--out", "model")
    event = invoke_cli("classify", "--labels", "Sport,Finance", "--model", "baseline:model", stdin="goal")
    assert [topic["id"] for topic in json.loads(event)["topics"]] == ["Sport"]


@pytest.mark.parametrize(
    "content", [b"goal 1 0\nbank 0 1\n", b"2 2\ngoal 1 0\n", b"1 2\ngoal 1\n", b"1 1\ngoal nan\n", b""]
)
def test_read_word2vec_rejects_malformed_file(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(TopicstreamError, match="not in word2vec's format"):
        read_word2vec(tmp_path / "v.txt", 100)


def test_esa_score_is_positive_only_for_cooccurring_words():
    invoke_cli("baseline", "esa", "corpus.jsonl", "--out", "model")
    scores = Classifier("baseline:model").scores(["goal team", "rain snow"], Taxonomy(labels=["Sport", "Weather"]))
    assert (scores.diagonal() > 0.2).all()
    assert scores[0, 1] == scores[1, 0] == 0


def test_supervised_holds_out_exactly_the_rows_that_evaluate_scores(tmp_path):
    # Each row has its own word, so the model's vocabulary shows which rows it was fitted on.
    words = [word for label_words in WORDS_BY_LABEL.values() for word in label_words]
    write_rows(tmp_path / "rows.jsonl", [(word, ["ab"[index % 2]]) for index, word in enumerate(words)])
    invoke_cli("baseline", "supervised", "rows.jsonl", "--vectors", "vectors.txt", "--hold-out", 7, "--out", "model")
    model = Classifier("baseline:model").model
    training_words = {model.words[word_id] for word_id in model.arrays["seen"]}
    [evaluated] = read_datasets([tmp_path / "rows.jsonl"], limit=7)
    assert len(evaluated.texts) == 7
    assert training_words == set(words) - set(evaluated.texts)


def test_supervised_predicts_labels_of_training_rows(tmp_path):
    write_rows(tmp_path / "rows.jsonl", [("goal", ["a"]), ("bank", ["b"])] * 10)
    invoke_cli("baseline", "supervised", "rows.jsonl", "--vectors", "vectors.txt", "--hold-out", 6, "--out", "model")
    report = json.loads(invoke_cli("evaluate", "rows.jsonl", "--model", "baseline:model", "--limit", 6))
    assert report["results"][0]["metrics"]["accuracy"]["value"] == 1


def test_supervised_rejects_label_absent_from_training():
    invoke_cli("baseline", "supervised", "corpus.jsonl", "--vectors", "vectors.txt", "--hold-out", 0, "--out", "model")
    with pytest.raises(InvalidInputError, match="fitted on, not 'chess'"):
        Classifier("baseline:model").classify(["goal"], Taxonomy(labels=["sport", "chess"]))


def run_tagger_training(architecture, step_count):
    options = ["--vectors", "vectors.txt", "--architecture", architecture, "--steps", step_count, "--out", "model"]
    return invoke_cli("baseline", "tagger", "corpus.jsonl", *options)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [1, 2, 3])
def test_tagger_training_reaches_high_held_out_accuracy(architecture):
    output = run_tagger_training(architecture, step_count=80)
    assert float(re.search(r"Held-out texts: ([\d.]+)% of 24 pairs over 4 tags", output)[1]) > 90
    assert re.search(r"Unseen tags: [\d.]+% of 240 pairs over 2 tags", output)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [1, 2, 3])
def test_tagger_score_is_mean_of_tag_scores_regardless_of_padding(architecture):
    run_tagger_training(architecture, step_count=80)
    classifier = Classifier("baseline:model")
    taxonomy = Taxonomy(labels=["sport", "food", {"name": "Leisure", "keywords": ["sport", "food"]}])
    scores = classifier.scores(["goal", "soup rice cake soup rice", "nothing known"], taxonomy)
    assert scores[:, 2] == pytest.approx(scores[:, :2].mean(1), abs=1e-3)
    assert scores[0] == pytest.approx(classifier.scores(["goal"], taxonomy)[0], abs=1e-3)


def test_load_baseline_reads_format_version_1(tmp_path):
    arrays = save({"vectors": np.eye(2, dtype=np.float32)})
    manifest = {"format_version": 1, "kind": "word-vectors", "name": "old", "settings": {}, "words": ["goal", "bank"]}
    (tmp_path / "baseline.safetensors").write_bytes(arrays)
    (tmp_path / "baseline.json").write_text(json.dumps(manifest | {"arrays_sha256": sha256(arrays).hexdigest()}))
    assert Classifier("baseline:.").scores(["bank"], Taxonomy(labels=["Goal", "Bank"])).tolist() == [[0, 1]]


def test_load_baseline_rejects_corrupt_arrays(tmp_path):
    invoke_cli("baseline", "word-vectors", "vectors.txt", "--out", "model")
    (tmp_path / "model/baseline.safetensors").write_bytes(b"truncated")
    with pytest.raises(TopicstreamError, match="does not match arrays_sha256"):
        Classifier("baseline:model")


def test_load_baseline_rejects_newer_format_version(tmp_path):
    (tmp_path / "baseline.json").write_text('{"format_version": 2}')
    with pytest.raises(TopicstreamError, match="reads version 1"):
        Classifier("baseline:.")
