"""The tensor keys in delta.safetensors are part of the stored format, and differ from the attribute names."""

from dataclasses import fields

import pytest
from safetensors.torch import load_file

from topicstream.scorer.encoders.bert import BertConfig, PairEncoder
from topicstream.scorer.model_names import FAST_MODEL, PAIR_MODEL
from topicstream.scorer.models.head import Head
from topicstream.scorer.storage.loading import BUNDLED_MODELS_DIRECTORY
from topicstream.scorer.storage.model_directory import WEIGHTS_FILENAME, Manifest, read_delta, save_model

MANIFEST = Manifest(kind="pair", name="model", backbone="backbone")
CONFIG = BertConfig(vocab_size=10, hidden_size=4, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
FORMAT_1_KEY_BY_MODULE = {
    "word_embeddings": "words",
    "position_embeddings": "positions",
    "token_type_embeddings": "segments",
    "embedding_norm": "norm",
    "layers.0.qkv": "layers.0.qkv",
    "layers.0.attention_output": "layers.0.mix",
    "layers.0.attention_norm": "layers.0.mix_norm",
    "layers.0.ffn_up": "layers.0.up",
    "layers.0.ffn_down": "layers.0.down",
    "layers.0.ffn_norm": "layers.0.down_norm",
    "pooler": "pooler",
    "classifier": "classifier",
}
FORMAT_1_KEY_BY_HEAD_FIELD = {
    "slope": "head.slope",
    "lexical_weight": "head.mention",
    "specificity_weight": "head.narrowness",
    "threshold": "head.threshold",
    "mean_label_embedding": "head.centre",
    "specificity_coefficients": "head.excess",
    "stem_ids": "head.stems",
    "stem_idf": "head.rarity",
    "prototype_embeddings": "head.names",
    "prototype_directions": "head.directions",
}


def test_save_model_network_parameters_use_format_1_keys(tmp_path):
    network = PairEncoder(CONFIG).requires_grad_(False)
    expected = {}
    for index, (key, parameter) in enumerate(network.named_parameters()):
        module_name, _, parameter_name = key.rpartition(".")
        expected[f"{FORMAT_1_KEY_BY_MODULE[module_name]}.{parameter_name}"] = parameter.fill_(index).tolist()
    save_model(tmp_path, MANIFEST, network.state_dict())
    assert {key: tensor.tolist() for key, tensor in load_file(tmp_path / WEIGHTS_FILENAME).items()} == expected


def test_read_delta_bundled_head_maps_format_1_keys_to_fields():
    path = BUNDLED_MODELS_DIRECTORY / FAST_MODEL / WEIGHTS_FILENAME
    stored_tensors, head = load_file(path), Head.from_state_dict(read_delta(path), CONFIG)
    for field in fields(Head):
        assert getattr(head, field.name).equal(stored_tensors[FORMAT_1_KEY_BY_HEAD_FIELD[field.name]]), field.name


@pytest.mark.parametrize("model_name", [FAST_MODEL, PAIR_MODEL])
def test_save_model_bundled_delta_round_trips_byte_for_byte(model_name, tmp_path):
    path = BUNDLED_MODELS_DIRECTORY / model_name / WEIGHTS_FILENAME
    save_model(tmp_path, MANIFEST, read_delta(path))
    assert (tmp_path / WEIGHTS_FILENAME).read_bytes() == path.read_bytes()
