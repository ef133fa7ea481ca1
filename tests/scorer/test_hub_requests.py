"""Metadata files are downloaded with a model, and never delay an offline start. The Hub is a mock transport."""

import hashlib
import shutil

import httpx
import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils._http import default_client_factory

from topicstream import Classifier
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.storage.model_card import read_languages
from topicstream.scorer.storage.model_directory import Manifest, save_model
from topicstream.scorer.storage.sentence_encoder import check_sentence_encoder

MODEL_ID, COMMIT = "example/encoder", "a" * 40


class MockHub:
    def __init__(self, directory):
        self.directory, self.is_online, self.filenames = directory, True, []

    def handle_request(self, request):
        filename = request.url.path.split("/", 5)[5]
        self.filenames.append(filename)
        if not self.is_online:
            raise httpx.ConnectError("The mock is offline.")
        if not (path := self.directory / filename).exists():
            return httpx.Response(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        content = path.read_bytes()
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(content).hexdigest()}
        return httpx.Response(200, headers=headers, content=content)


@pytest.fixture
def hub(tiny_backbone, tmp_path, monkeypatch):
    mock_hub = MockHub(shutil.copytree(tiny_backbone, tmp_path / "repository"))
    (mock_hub.directory / "README.md").write_text("---\nlanguage: de\n---\n")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.set_client_factory(lambda: httpx.Client(transport=httpx.MockTransport(mock_hub.handle_request)))
    yield mock_hub
    huggingface_hub.set_client_factory(default_client_factory)


def load_languages(directory, manifest_languages=None):
    manifest = Manifest(kind="embedding", name="a", backbone=MODEL_ID, revision=COMMIT, languages=manifest_languages)
    save_model(directory, manifest, {})
    return Classifier(directory, "cpu").model.languages


@pytest.mark.parametrize("languages", [None, {"en"}])
def test_load_directory_requests_no_metadata(hub, tmp_path, languages):
    assert load_languages(tmp_path / "model", languages) == languages
    assert set(hub.filenames) - {"model.safetensors"} == {"config.json", "tokenizer.json"}  # an export may be cached


def test_read_languages_offline_reads_cached_card(hub):
    assert read_languages(Checkpoint(MODEL_ID)) == {"de"}
    hub.is_online = False
    assert read_languages(Checkpoint(MODEL_ID)) == {"de"}


def test_find_metadata_file_offline_sends_one_request(hub):
    hub.is_online = False
    checkpoint = Checkpoint(MODEL_ID)
    assert read_languages(checkpoint) is None
    assert checkpoint.find_metadata_file("modules.json") is None
    assert len(hub.filenames) == 1


def test_check_sentence_encoder_offline_without_cached_modules_warns(hub, caplog):
    (hub.directory / "1_Pooling").mkdir()
    (hub.directory / "1_Pooling/config.json").write_text('{"pooling_mode": "mean"}')
    for filename in ("config.json", "1_Pooling/config.json"):
        Checkpoint(MODEL_ID).require_file(filename)
    hub.is_online = False
    check_sentence_encoder(Checkpoint(MODEL_ID))
    assert "modules.json is not cached" in caplog.text
