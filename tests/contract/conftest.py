import json
from pathlib import Path

import pytest

from tests.contract.samples import read_sample, restore_model


@pytest.fixture(scope="package")
def expected():
    """The outputs that commit 28ba4ad gives for the samples."""
    return read_sample("expected.json")


@pytest.fixture(scope="package")
def released_names():
    """The public names of commit 28ba4ad, as a set for each category."""
    snapshot = json.loads(Path(__file__).with_name("public_names.json").read_text(encoding="utf-8"))
    return {category: set(names) for category, names in snapshot.items()}


@pytest.fixture(scope="package")
def embedding_directory(tmp_path_factory):
    return restore_model("embedding", tmp_path_factory.mktemp("contract"))
