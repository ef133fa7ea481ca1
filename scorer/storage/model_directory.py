"""The model directory format: a manifest, and a delta with the tensors that differ from the backbone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer
from safetensors.torch import save
from torch import Tensor

from topicstream.schemas.errors import TopicstreamError, format_validation_error
from topicstream.schemas.versions import require_version
from topicstream.scorer.storage.atomic_write import write_atomically
from topicstream.scorer.storage.checkpoint import Checkpoint, read_tensors

FORMAT_VERSION = 1
MANIFEST_FILENAME = "topicstream.json"
WEIGHTS_FILENAME = "delta.safetensors"

# Maps an attribute name to its spelling in the dot-separated tensor keys of WEIGHTS_FILENAME. Other names are stored
# unchanged. The values are part of format version 1 and must not change: the file's hash is in the model's name, which
# every tuned taxonomy stores.
_STORED_NAME_BY_ATTRIBUTE = {
    # Modules of encoders/bert.py
    "word_embeddings": "words",
    "position_embeddings": "positions",
    "token_type_embeddings": "segments",
    "embedding_norm": "norm",
    "attention_output": "mix",
    "attention_norm": "mix_norm",
    "ffn_up": "up",
    "ffn_down": "down",
    "ffn_norm": "down_norm",
    # Fields of models/head.py
    "lexical_weight": "mention",
    "specificity_weight": "narrowness",
    "mean_label_embedding": "centre",
    "specificity_coefficients": "excess",
    "stem_ids": "stems",
    "stem_idf": "rarity",
    "prototype_embeddings": "names",
    "prototype_directions": "directions",
}
_ATTRIBUTE_BY_STORED_NAME = {stored_name: attribute for attribute, stored_name in _STORED_NAME_BY_ATTRIBUTE.items()}

LanguageCode = Annotated[str, Field(pattern="^[a-z]{2}$")]  # ISO 639-1


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: Annotated[int, require_version(FORMAT_VERSION)] = FORMAT_VERSION
    kind: Literal["pair", "embedding"]
    name: str
    backbone: str
    revision: str | None = None
    label_prefix: str = ""  # the prefix of label names that an embedding model was trained with
    languages: Annotated[frozenset[LanguageCode], Field(min_length=1)] | None = None  # None: unknown

    @field_serializer("languages", when_used="json-unless-none")
    def _sort_languages(self, languages: frozenset[str]) -> list[str]:
        return sorted(languages)

    def get_backbone(self) -> Checkpoint:
        return Checkpoint(self.backbone, self.revision)


def read_manifest(directory: Checkpoint) -> Manifest:
    path = directory.require_file(MANIFEST_FILENAME)
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise TopicstreamError(f"{path}: {format_validation_error(error)}") from None


def read_delta(path: Path) -> dict[str, Tensor]:
    """Read the weights file at `path`, and translate its stored keys to attribute names."""
    return {_translate_key(key, _ATTRIBUTE_BY_STORED_NAME): tensor for key, tensor in read_tensors(path).items()}


def merge_delta(backbone_state_dict: Mapping[str, Tensor], delta: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a copy of `backbone_state_dict` with `delta` applied.

    `X.lora_b @ X.lora_a` is added to `X.weight`, and every other tensor in `delta` replaces the one with the same key.
    """
    state_dict = dict(backbone_state_dict)
    for key, tensor in delta.items():
        module_name, _, parameter_name = key.rpartition(".")
        if parameter_name == "lora_a":
            weight_key, lora_b = f"{module_name}.weight", delta[f"{module_name}.lora_b"]
            state_dict[weight_key] = state_dict[weight_key].float().addmm(lora_b.float(), tensor.float())
        elif parameter_name != "lora_b":
            state_dict[key] = tensor
    return state_dict


def save_model(directory: Path, manifest: Manifest, delta: Mapping[str, Tensor]) -> None:
    """Write `manifest` and `delta`, which is keyed by attribute names, to `directory`."""
    tensors = {_translate_key(key, _STORED_NAME_BY_ATTRIBUTE): value.cpu().contiguous() for key, value in delta.items()}
    with write_atomically(directory / WEIGHTS_FILENAME) as temporary_path:
        # safetensors' save_file creates a file that only its owner can read, and workers may run as another user.
        temporary_path.write_bytes(save(tensors))
    with write_atomically(directory / MANIFEST_FILENAME) as temporary_path:
        temporary_path.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _translate_key(key: str, translations: Mapping[str, str]) -> str:
    return ".".join(translations.get(name, name) for name in key.split("."))
