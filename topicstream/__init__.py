"""Tag text with your own topics, with no labelled data."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime and huggingface_hub read these variables on import. By default ONNX Runtime writes a device id under
# $HOME and uploads usage events, and its disable_telemetry_events() runs too late to prevent that.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.events import Result, Topic
from topicstream.schemas.taxonomy import Label, Taxonomy

if TYPE_CHECKING:
    from topicstream.files.taxonomies import read_taxonomy
    from topicstream.scorer.classifier import Classifier

__all__ = ["Classifier", "Label", "Result", "Taxonomy", "Topic", "TopicstreamError", "read_taxonomy"]

# Imported on first access: importing torch takes 1 to 2 seconds, and most commands load no model.
_LAZY_EXPORTS = {"Classifier": "topicstream.scorer.classifier", "read_taxonomy": "topicstream.files.taxonomies"}


def __getattr__(name: str) -> Any:
    if name in _LAZY_EXPORTS:
        return getattr(import_module(_LAZY_EXPORTS[name]), name)
    raise AttributeError(f"module 'topicstream' has no attribute {name!r}")
