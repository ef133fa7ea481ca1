"""Locate the samples in `format_1/`, and compute the outputs that are recorded for them."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from topicstream import Classifier, read_taxonomy

SAMPLES_DIRECTORY = Path(__file__).with_name("format_1")
BACKBONE_PLACEHOLDER = "{backbone}"
# Absolute, on scores. Depending on the CPU, encoders run with 7-bit or 8-bit weights, in bfloat16 or in float32.
QUANTIZATION_TOLERANCE = 0.08
MODEL_NAMES = ["embedding", "pair-lora", "pair-full"]
BASELINE_NAMES = ["word-vectors", "esa", "supervised", "tagger-1"]
LSTM_TAGGER_NAMES = ["tagger-2", "tagger-3"]
BUNDLED_MODEL_NAMES = ["te-wiki-fast", "te-wiki"]
TEXTS = [
    "The team scored a goal in the football match.",
    "The bank cut rates and stocks rose.",
    "A song from the album about rain.",
    "The storm and the wind delayed the match.",
    "The banks paid the band in bonds.",
]
TUNED_EVENT = {"id": "event-1", "tenant": "tuned", "text": TEXTS[0], "metadata": {"source": "sample"}}


def read_sample(name):
    return json.loads((SAMPLES_DIRECTORY / name).read_text(encoding="utf-8"))


def restore_model(name, output_directory):
    """Copy the model directory `name`, and set its manifest's `backbone` to the stored backbone's absolute path."""
    model_directory = shutil.copytree(SAMPLES_DIRECTORY / "models" / name, output_directory / name)
    manifest = model_directory / "topicstream.json"
    backbone = json.dumps(str((SAMPLES_DIRECTORY / "backbone").resolve()))
    manifest.write_text(manifest.read_text().replace(json.dumps(BACKBONE_PLACEHOLDER), backbone))
    return model_directory


def restore_lstm_tagger(name, output_directory):
    """Build a tagger directory from its stored manifest and tensor shapes, with synthetic tensor values.

    The trained tensors of architectures 2 and 3 take 540 KB each, so they are not stored.
    """
    shapes = read_sample(f"baselines/{name}/shapes.json")
    content = save(
        {
            key: (0.1 * np.sin(np.arange(np.prod(shape)) ** 2.0)).astype(np.float32).reshape(shape)
            for key, shape in shapes.items()
        }
    )
    manifest = read_sample(f"baselines/{name}/baseline.json") | {"arrays_sha256": sha256(content).hexdigest()}
    (output_directory / "baseline.safetensors").write_bytes(content)
    (output_directory / "baseline.json").write_text(json.dumps(manifest))
    return output_directory


def score_texts(model, taxonomy_name="flat"):
    """Return the model's published name and its scores for `TEXTS`, as texts by labels."""
    classifier = Classifier(str(model), "cpu")
    taxonomy = read_taxonomy(SAMPLES_DIRECTORY / "taxonomies" / f"{taxonomy_name}.json")
    [result] = classifier.classify(TEXTS[:1], taxonomy)
    return {"model": result.model, "scores": classifier.scores(TEXTS, taxonomy).astype(float).round(4).tolist()}
