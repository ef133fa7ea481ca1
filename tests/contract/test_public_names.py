"""Every public name of commit 28ba4ad still exists; additions pass. `test_kafka.py` has those that need Kafka."""

import re

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.contract import names
from tests.contract.samples import SAMPLES_DIRECTORY, restore_model, score_texts
from topicstream import read_taxonomy

REPOSITORY = SAMPLES_DIRECTORY.parents[2]
COLLECTORS = {
    "python_api": names.collect_python_api,
    "settings": names.collect_settings,
    "commands": names.collect_commands,
    "entry_points": names.collect_entry_points,
    "generated_files": names.collect_generated_files,
    "alerts": lambda: names.collect_alerts(REPOSITORY),
    "bundled_weights": lambda: names.collect_bundled_weights(REPOSITORY),
    "evaluate": names.collect_evaluate_keys,
    "classify": names.collect_classify_keys,
    "csv_columns": names.collect_csv_columns,
}


@pytest.mark.parametrize("category", COLLECTORS)
def test_public_names_in_current_code_include_released_names(category, released_names):
    assert released_names[category] - COLLECTORS[category]() == set()


def test_taxonomy_check_with_every_finding_keeps_released_keys(released_names, embedding_directory, tmp_path):
    assert released_names["taxonomy_check"] - names.collect_check_keys(embedding_directory, tmp_path) == set()


@pytest.mark.slow
def test_train_with_curve_keeps_released_keys(released_names, tmp_path):
    assert released_names["curve"] - names.collect_curve_keys(tmp_path) == set()


@pytest.mark.parametrize("name", ["flat", "nested", "single", "tuned"])
def test_taxonomy_version_for_fixed_content_is_unchanged(name, expected):
    assert (
        read_taxonomy(SAMPLES_DIRECTORY / "taxonomies" / f"{name}.json").version == expected["taxonomy_versions"][name]
    )


@pytest.mark.parametrize(("bundled_name", "sample_name"), [("te-wiki-fast", "embedding"), ("te-wiki", "pair-lora")])
def test_bundled_tensor_key_with_modified_value_changes_scores(bundled_name, sample_name, released_names, tmp_path):
    """A loader that ignores a key gives unchanged scores. The sample has the bundled keys, with fewer layers."""
    prefix = f"{bundled_name} tensor "
    keys = {name.removeprefix(prefix) for name in released_names["bundled_weights"] if name.startswith(prefix)}
    assert keys
    model_directory = restore_model(sample_name, tmp_path)
    weights_path = model_directory / "delta.safetensors"
    tensors = load_file(SAMPLES_DIRECTORY / "models" / sample_name / "delta.safetensors")
    if "head.mention" in tensors:  # the sample's value is 0, which would cancel `head.stems` and `head.rarity`
        tensors["head.mention"] = torch.tensor(0.25)
    save_file(tensors, weights_path)
    original_scores = score_texts(model_directory, "nested")["scores"]
    ignored_keys = []
    for key in sorted({re.sub(r"^layers\.\d+", "layers.0", key) for key in keys}):
        tensor = tensors[key]
        ramp = torch.linspace(1, -2, tensor.numel()).reshape(tensor.shape).to(tensor.dtype)
        save_file(tensors | {key: ramp - tensor if tensor.is_floating_point() else tensor * 0}, weights_path)
        if score_texts(model_directory, "nested")["scores"] == original_scores:
            ignored_keys.append(key)
    assert ignored_keys == []
