"""Validation of a checkpoint's sentence-transformers files against what `TextEncoder` computes: a normalised mean."""

import logging
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from topicstream.schemas.errors import TopicstreamError, format_validation_error
from topicstream.scorer.storage.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

_SUPPORTED_MODULE_CLASSES = ("Transformer", "Pooling", "Normalize")


class _Module(BaseModel):
    type: str
    path: str = ""

    @property
    def class_name(self) -> str:
        """The name of a sentence-transformers class, or the full import path of a custom one."""
        return self.type.rpartition(".")[2] if self.type.startswith("sentence_transformers.") else self.type


class _EncoderConfig(BaseModel):
    prompts: dict[str, str | None] | None = None


def find_pooling_config(checkpoint: Checkpoint) -> Path | None:
    """Return the path of the pooling module's configuration, or None if `checkpoint` is not a sentence encoder."""
    pooling_paths = [module.path for module in _read_modules(checkpoint) if module.class_name == "Pooling"]
    if pooling_paths:
        return checkpoint.require_file(f"{pooling_paths[0]}/config.json")
    return checkpoint.find_file("1_Pooling/config.json")


def check_sentence_encoder(checkpoint: Checkpoint) -> None:
    """Raise `TopicstreamError` if `checkpoint` specifies a step that would not be applied. A plain BERT passes."""
    if problem := _find_unsupported_step(checkpoint):
        raise TopicstreamError(f"The sentence encoder {checkpoint.source!r} is not supported, because {problem}.")


def _find_unsupported_step(checkpoint: Checkpoint) -> str | None:
    modules = _read_modules(checkpoint)
    for module in modules:
        if module.class_name not in _SUPPORTED_MODULE_CLASSES:
            supported_classes = ", ".join(_SUPPORTED_MODULE_CLASSES)
            return f"its modules.json has a {module.class_name} module. The supported modules are {supported_classes}"

    if pooling_path := find_pooling_config(checkpoint):
        if (modes := _read_pooling_modes(pooling_path)) not in (["mean"], ["mean_tokens"]):
            return (
                f"its {pooling_path.parent.name}/config.json selects the pooling modes {modes}, not mean pooling alone"
            )
        if not modules and checkpoint.commit:
            logger.warning(
                "The modules and prompts of %s were not checked, because its modules.json is not cached and could not "
                "be downloaded.",
                checkpoint.source,
            )

    config = _read_json(checkpoint.find_metadata_file("config_sentence_transformers.json"), _EncoderConfig)
    if prompts := config and {name: prompt for name, prompt in (config.prompts or {}).items() if prompt}:
        return (
            f"its config_sentence_transformers.json has the prompts {prompts}, and topicstream applies none. "
            "To use the model without them, remove `prompts` in a local copy"
        )

    transformer_config = _read_json(checkpoint.find_metadata_file("sentence_bert_config.json"), dict[str, Any])
    if transformer_config and transformer_config.get("do_lower_case"):
        tokenizer = checkpoint.load_tokenizer()
        if tokenizer.encode("Topic").ids != tokenizer.encode("topic").ids:
            return "its sentence_bert_config.json sets do_lower_case=true, and its tokenizer does not convert case"
    return None


def _read_modules(checkpoint: Checkpoint) -> list[_Module]:
    return _read_json(checkpoint.find_metadata_file("modules.json"), list[_Module]) or []


def _read_pooling_modes(path: Path) -> list[str]:
    """Return `pooling_mode` from the file at `path`, or else the suffixes of its true `pooling_mode_*` flags."""
    config = _read_json(path, dict[str, Any]) or {}
    if mode := config.get("pooling_mode"):
        return mode if isinstance(mode, list) else [mode]
    prefix = "pooling_mode_"
    return [key.removeprefix(prefix) for key, is_enabled in config.items() if key.startswith(prefix) and is_enabled]


def _read_json[T](path: Path | None, value_type: type[T]) -> T | None:
    try:
        return TypeAdapter(value_type).validate_json(path.read_text("utf-8-sig")) if path else None
    except ValidationError as error:
        raise TopicstreamError(f"{path}: {format_validation_error(error)}") from None
    except UnicodeDecodeError:
        raise TopicstreamError(f"{path} is not valid UTF-8.") from None
