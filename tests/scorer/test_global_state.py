"""Loading a model leaves the logging and progress bar configuration of the host process unchanged."""

import logging

import pytest
from transformers.utils import logging as transformers_logging

from topicstream import Classifier
from topicstream.scorer.encoders import onnx_int8


@pytest.fixture
def empty_export_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_int8, "HF_ASSETS_CACHE", tmp_path)
    return tmp_path


def test_onnx_export_unconfigured_root_logger_adds_no_handler(tiny_model, empty_export_cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        Classifier(tiny_model, "cpu")
        assert logging.root.handlers == []
    assert list(empty_export_cache.rglob("*.onnx"))


def test_onnx_export_configured_root_logger_logs_no_warning(tiny_model, empty_export_cache, caplog):
    with caplog.at_level(logging.WARNING):
        Classifier(tiny_model, "cpu")
    assert caplog.messages == []
    assert list(empty_export_cache.rglob("*.onnx"))


def test_load_transformers_model_hides_only_its_own_progress_bars(roberta_checkpoint, capsys):
    directory, _ = roberta_checkpoint
    capsys.readouterr()
    Classifier(directory, "cpu")
    assert capsys.readouterr().err == ""
    list(transformers_logging.tqdm(range(3), desc="host progress"))
    assert "host progress" in capsys.readouterr().err
