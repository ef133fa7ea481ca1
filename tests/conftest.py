"""Shared fixtures: tiny models with seeded random weights, and an Apache Kafka broker.

Each fixture imports its own dependencies, so that the scorer's tests run on a machine with no Kafka library.
"""

import os
import string

import pytest

from tests.support.samples import WORDS
from tests.support.settings import make_unique_settings, skip_or_fail

MARKERS_BY_FIXTURE = {"kafka": "kafka", "java_tools": "kafka", "browser": "browser"}


@pytest.hookimpl(tryfirst=True)  # The markers must exist before pytest applies -m.
def pytest_collection_modifyitems(items):
    """Add a marker to each of `items` that uses a fixture in MARKERS_BY_FIXTURE, directly or through other fixtures."""
    for item in items:
        for fixture_name, marker_name in MARKERS_BY_FIXTURE.items():
            if fixture_name in item.fixturenames:
                item.add_marker(marker_name)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("No CUDA device is available.")


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    model_directory = tmp_path_factory.mktemp("tiny-backbone")
    characters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *string.punctuation, *WORDS.split()]
    tokens += [f"##{character}" for character in characters]
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    BertTokenizer(vocab=vocabulary).save_pretrained(model_directory)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    model = BertModel(BertConfig(vocab_size=len(vocabulary), initializer_range=0.1, **sizes))
    model.embeddings.word_embeddings.weight.data *= 10  # Word embeddings must outweigh position embeddings.
    model.save_pretrained(model_directory)
    return model_directory


def _save_tiny_model(tmp_path_factory, backbone, kind, delta):
    from topicstream.scorer.storage.model_directory import Manifest, save_model

    model_directory = tmp_path_factory.mktemp(kind)
    save_model(model_directory, Manifest(kind=kind, name=f"tiny-{kind}", backbone=str(backbone)), delta)
    return model_directory


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, tiny_backbone):
    return _save_tiny_model(tmp_path_factory, tiny_backbone, "embedding", {})


@pytest.fixture(scope="session")
def tiny_pair_model(tmp_path_factory, tiny_backbone):
    import torch

    weight = torch.randn(2, 32, generator=torch.Generator().manual_seed(0)) / 2
    return _save_tiny_model(
        tmp_path_factory, tiny_backbone, "pair", {"classifier.weight": weight, "classifier.bias": torch.zeros(2)}
    )


@pytest.fixture(scope="session")
def java_tools():
    """Require Java and the Kafka jars, for tests that start their own broker or run Kafka's console clients."""
    from tests.support.kafka import describe_missing_tools

    if reason := describe_missing_tools():
        skip_or_fail(reason)


@pytest.fixture(scope="session")
def kafka(request):
    """Provide the bootstrap address in TOPICSTREAM_TEST_KAFKA, or start a broker for the session if that is unset."""
    if address := os.environ.get("TOPICSTREAM_TEST_KAFKA"):
        yield address
        return
    from tests.support.kafka import Kafka

    request.getfixturevalue("java_tools")
    with Kafka() as broker:
        yield broker.address


@pytest.fixture
def kafka_settings(kafka):
    return make_unique_settings(kafka)
