"""Write `format_1/` and `public_names.json`. Run with commit 28ba4ad installed.

Install a checkout of that commit in editable mode, with its `train` and `dev` extras. Copy `tests/` into an empty
directory, so that the current source is not importable, and run this there with that installation's interpreter:

    ORT_DISABLE_TELEMETRY=1 python -m tests.contract.write_samples KAFKA_ADDRESS
"""

import json
import random
import shutil
import string
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import BertConfig, BertModel, BertTokenizer

import topicstream
from tests.contract import names, samples
from tests.contract.cli import invoke_cli
from tests.contract.cluster import Cluster, restore_dead_letters, restore_table
from tests.contract.samples import SAMPLES_DIRECTORY, TEXTS, TUNED_EVENT, restore_model, score_texts
from tests.training.wiki.sample_dumps import build_xml_dump, write_dump

COMMIT = "28ba4ad"
REPOSITORY = Path(topicstream.__file__).parents[1]
CORPUS = SAMPLES_DIRECTORY / "corpus.jsonl.gz"
INPUTS = SAMPLES_DIRECTORY / "inputs"
TAXONOMIES = SAMPLES_DIRECTORY / "taxonomies"
TOPIC_WORDS = {
    "Sports": ["football", "match", "goal", "team"],
    "Finance": ["bank", "stocks", "rates", "bonds"],
    "Music": ["album", "song", "band", "drum"],
    "Weather": ["rain", "wind", "storm", "snow"],
    "Food": ["soup", "rice", "cake", "recipe"],
    "Travel": ["hotel", "train", "beach", "flight"],
}
NESTED_LABELS = [
    {"id": "leisure", "name": "Leisure & FreeTime", "description": "Café, games and trips", "threshold": 0.0},
    {"id": "ball", "name": "Sports", "parent": "leisure", "keywords": ["goal", "team"], "examples": ["A late goal."]},
    {"id": "cup", "name": "football_match", "parent": "ball", "description": "The cup", "keywords": ["match"]},
    {"name": "Finance", "examples": ["The bank rose.", "Stocks fell."], "threshold": 0.25},
    "Weather",
]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def write_inputs():
    """Write the dump, word vectors, labelled texts and untuned taxonomies from which the samples are built."""
    INPUTS.mkdir(parents=True)
    rng, vector_rng = random.Random(0), np.random.default_rng(0)
    pages, rows, vectors = {}, [], []
    for axis, (label, words) in enumerate(TOPIC_WORDS.items()):
        pages[f"Category:{label}"] = "[[Category:Topics]]"
        pages[f"Category:{words[0].title()}"] = f"[[Category:{label}]]"
        for index in range(16):
            lead = f"The '''{words[index % 4]}''' and the [[{words[index // 4]}]] in the {label.lower()}."
            pages[f"{label} page {index}"] = f"{lead}\n[[Category:{label if index % 2 else words[0].title()}]]"
        for _ in range(8):
            # One word of a random topic causes some errors, so that `evaluate` reports confusions.
            text_words = [rng.choice(words), rng.choice(rng.choice(list(TOPIC_WORDS.values())))]
            rows.append({"text": f"The {' and the '.join(text_words)}.", "labels": [label]})
        for word in (label.lower(), *words):
            vector = np.eye(8)[axis] + vector_rng.normal(0, 0.2, 8)
            vectors.append(f"{word} {' '.join(f'{value:.3f}' for value in vector)}\n")
    write_dump(INPUTS / "pages.xml.bz2", build_xml_dump(pages))
    (INPUTS / "vectors.txt").write_text(f"{len(vectors)} 8\n{''.join(vectors)}")
    (INPUTS / "labelled.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    write_json(TAXONOMIES / "flat.json", {"labels": list(TOPIC_WORDS)})
    write_json(TAXONOMIES / "nested.json", {"labels": NESTED_LABELS, "threshold": 0.0, "max_topics": 10})
    single_fields = {"format_version": 1, "mode": "single", "threshold": 0.35, "max_topics": 2}
    write_json(TAXONOMIES / "single.json", single_fields | {"labels": [*NESTED_LABELS, 2024, "天気"]})


def write_backbone():
    characters = string.ascii_lowercase + string.digits
    words = [word for label, topic_words in TOPIC_WORDS.items() for word in (label.lower(), *topic_words)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *string.punctuation, *words]
    tokens += ["the", "and", "in", "topic", *(f"##{character}" for character in characters)]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocab=vocabulary).save_pretrained(SAMPLES_DIRECTORY / "backbone")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    model = BertModel(BertConfig(vocab_size=len(vocabulary), initializer_range=0.1, **sizes))
    model.embeddings.word_embeddings.weight.data *= 10  # token embeddings must dominate position embeddings
    model.save_pretrained(SAMPLES_DIRECTORY / "backbone")


def write_models():
    backbone = (SAMPLES_DIRECTORY / "backbone").resolve()
    recipes = {
        "embedding": ["te-wiki-fast", "--steps", 50, "--batch-size", 32, "--calibrate", INPUTS / "labelled.jsonl"],
        "pair-lora": ["te-wiki", "--steps", 1200, "--learning-rate", 0.01, "--batch-size", 64],
        "pair-full": ["paper", "--steps", 600, "--learning-rate", 0.003, "--batch-size", 32],
    }
    for name, recipe in recipes.items():
        directory = SAMPLES_DIRECTORY / "models" / name
        options = "--backbone", backbone, "--device", "cpu", "--recipe", *recipe
        invoke_cli("train", CORPUS, "--out", directory, *options)
        manifest = directory / "topicstream.json"
        manifest.write_text(manifest.read_text().replace(str(backbone), samples.BACKBONE_PLACEHOLDER))


def write_baselines():
    vectors = INPUTS / "vectors.txt"
    commands = {
        "word-vectors": ["word-vectors", vectors],
        "esa": ["esa", CORPUS],
        "supervised": ["supervised", INPUTS / "labelled.jsonl", "--vectors", vectors, "--hold-out", 0],
    }
    for architecture in (1, 2, 3):
        options = "--vectors", vectors, "--architecture", architecture, "--steps", 30
        commands[f"tagger-{architecture}"] = ["tagger", CORPUS, *options]
    for name, command in commands.items():
        invoke_cli("baseline", *command, "--out", SAMPLES_DIRECTORY / "baselines" / name)
    for name in samples.LSTM_TAGGER_NAMES:
        arrays = SAMPLES_DIRECTORY / "baselines" / name / "baseline.safetensors"
        write_json(arrays.with_name("shapes.json"), {key: array.shape for key, array in load_file(arrays).items()})
        arrays.unlink()


def write_tuned_taxonomy(model_directory, temporary_directory):
    label_ids = {"Sports": ["ball", "cup"], "Finance": ["Finance"], "Weather": ["Weather"], "Travel": ["leisure"]}
    rows = map(json.loads, (INPUTS / "labelled.jsonl").read_text().splitlines())
    texts = temporary_directory / "tuning.jsonl"
    texts.write_text("".join(json.dumps(row | {"labels": label_ids.get(row["labels"][0], [])}) + "\n" for row in rows))
    options = "--texts", texts, "--model", model_directory, "--out", TAXONOMIES / "tuned.json"
    invoke_cli("taxonomy", "tune", TAXONOMIES / "nested.json", *options)


def write_kafka_records(address, model_directory, temporary_directory):
    """Capture a table, a replay log, and one dead letter for each outcome of `replay`."""
    cluster = Cluster(address).create_topics(dead_letter=3000)
    rng = random.Random(0)

    def send_failing_record(value, role="text", **fields):
        dead_letter_count = len(cluster.read_records("dead_letter"))
        cluster.write_records(role, [{"value": value if isinstance(value, str) else json.dumps(value), **fields}])
        cluster.read_records("dead_letter", dead_letter_count + 1)

    with cluster.run_worker(model_directory, temporary_directory):
        send_failing_record("{", key="invalid")
        send_failing_record({"tenant": "plain", "text": TEXTS[1]})
        for tenant, taxonomy in (("plain", "flat"), ("deleted", "flat"), ("tuned", "tuned"), ("plain", "single")):
            cluster.invoke_cli("taxonomy", "put", tenant, TAXONOMIES / f"{taxonomy}.json")
        cluster.invoke_cli("taxonomy", "delete", "deleted")
        cluster.invoke_cli("replay")  # later `already_replayed` twice, and `failed_again` for the invalid JSON
        cluster.read_records("dead_letter", 3)
        send_failing_record({"tenant": "deleted", "text": TEXTS[2]})  # `no_taxonomy`
        send_failing_record({"tenant": "plain", "text": " "}, key="blank", headers=[("traceparent", "00-1-2-01")])
        send_failing_record("x" + rng.randbytes(1000).hex())  # `too_large`
        send_failing_record("x" + rng.randbytes(4000).hex(), key="large")  # error.omitted=value, `source_gone`
        send_failing_record("{", key=rng.randbytes(4000).hex())  # error.omitted=all, `source_gone`
        send_failing_record({"labels": []}, "updates", key="plain")  # `not_an_event`
    for role in ("table", "dead_letter", "replay_log"):
        write_json(SAMPLES_DIRECTORY / "kafka" / f"{role}.json", cluster.read_records(role))
    cluster.delete_topics()


def record_file_outputs(temporary_directory):
    directory = Path(tempfile.mkdtemp(dir=temporary_directory))
    outputs = {name: score_texts(restore_model(name, directory)) for name in samples.MODEL_NAMES}
    outputs["tuned"] = score_texts(directory / "embedding", "tuned")
    for name in samples.BASELINE_NAMES:
        outputs[name] = score_texts(f"baseline:{SAMPLES_DIRECTORY / 'baselines' / name}")
    for name in samples.LSTM_TAGGER_NAMES:
        outputs[name] = score_texts(f"baseline:{samples.restore_lstm_tagger(name, directory)}")
    outputs |= {name: score_texts(name) for name in samples.BUNDLED_MODEL_NAMES}
    versions = {path.stem: topicstream.read_taxonomy(path).version for path in sorted(TAXONOMIES.iterdir())}
    return outputs | {"taxonomy_versions": versions}


def record_dead_letter_outputs(address):
    cluster = restore_dead_letters(address)
    outputs = {
        "taxonomy_list": cluster.list_taxonomies(),
        "taxonomy_get": {name: json.loads(cluster.invoke_cli("taxonomy", "get", name)) for name in ("plain", "tuned")},
        "tail": cluster.tail_dead_letters(),
        "replay": cluster.replay_dead_letters(),
        "replayed_records": cluster.read_records("text"),
    }
    cluster.delete_topics()
    return outputs


def record_worker_outputs(address, model_directory, temporary_directory):
    """Return the outputs, and the public names that only a running worker shows."""
    cluster = restore_table(address)
    with cluster.run_worker(model_directory, temporary_directory) as fetch_path:
        cluster.write_records("text", [{"value": json.dumps(TUNED_EVENT)}])
        [record] = cluster.read_records("output", 1)
        public_names = {
            "metrics": names.collect_metrics(fetch_path),
            "reason_codes": names.collect_reason_codes(fetch_path),
            "openapi": names.collect_openapi(fetch_path),
            "consumer_groups": names.collect_group_suffixes(cluster),
            "topic_event": names.collect_record_names([record]),
        }
    cluster.delete_topics()
    return {"topic_event": json.loads(record["value"])}, public_names


def write_all_samples(address, temporary_directory):
    write_inputs()
    invoke_cli("wiki", "build", INPUTS / "pages.xml.bz2", "--root-category", "Topics", "--out", CORPUS)
    write_backbone()
    write_models()
    write_baselines()
    model_directory = restore_model("embedding", temporary_directory)
    write_tuned_taxonomy(model_directory, temporary_directory)
    write_kafka_records(address, model_directory, temporary_directory)

    outputs, public_names = record_worker_outputs(address, model_directory, temporary_directory)
    outputs |= record_dead_letter_outputs(address) | record_file_outputs(temporary_directory)
    write_json(SAMPLES_DIRECTORY / "expected.json", outputs)
    public_names |= {
        "python_api": names.collect_python_api(),
        "settings": names.collect_settings(),
        "commands": names.collect_commands(),
        "entry_points": names.collect_entry_points(),
        "generated_files": names.collect_generated_files(),
        "alerts": names.collect_alerts(REPOSITORY),
        "bundled_weights": names.collect_bundled_weights(REPOSITORY),
        "evaluate": names.collect_evaluate_keys(),
        "classify": names.collect_classify_keys(),
        "csv_columns": names.collect_csv_columns(),
        "taxonomy_check": names.collect_check_keys(model_directory, temporary_directory),
        "curve": names.collect_curve_keys(temporary_directory / "curve"),
    }
    write_json(SAMPLES_DIRECTORY.with_name("public_names.json"), {k: sorted(v) for k, v in public_names.items()})


if __name__ == "__main__":
    installed_commit = subprocess.check_output(["git", "-C", REPOSITORY, "rev-parse", "HEAD"], text=True).strip()
    if not installed_commit.startswith(COMMIT):
        sys.exit(f"The imported topicstream is commit {installed_commit}; the samples must come from {COMMIT}.")
    [kafka_address] = sys.argv[1:]
    shutil.rmtree(SAMPLES_DIRECTORY, ignore_errors=True)
    with tempfile.TemporaryDirectory() as directory_name:
        write_all_samples(kafka_address, Path(directory_name))
