"""Write and load a baseline directory: a JSON manifest with the vocabulary, and a safetensors file of arrays."""

import hashlib
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from safetensors.numpy import load, save

from topicstream.schemas.errors import TopicstreamError, format_validation_error
from topicstream.schemas.versions import require_version
from topicstream.training.baselines.baseline import Baseline
from topicstream.training.baselines.esa import EsaBaseline
from topicstream.training.baselines.supervised import SupervisedBaseline
from topicstream.training.baselines.tagger import TaggerBaseline
from topicstream.training.baselines.word_vectors import WordVectors

FORMAT_VERSION = 1
MANIFEST_FILENAME = "baseline.json"
ARRAYS_FILENAME = "baseline.safetensors"
_CLASS_BY_KIND: dict[str, type[Baseline]] = {
    cls.kind: cls for cls in (WordVectors, EsaBaseline, SupervisedBaseline, TaggerBaseline)
}


class _Manifest(BaseModel):
    format_version: Annotated[int, require_version(FORMAT_VERSION)]
    kind: str
    name: str
    arrays_sha256: str
    settings: dict[str, Any]
    words: list[str]


def write_baseline(model: Baseline, output_directory: Path) -> None:
    serialized_arrays = save({name: np.ascontiguousarray(array) for name, array in model.arrays.items()})
    manifest = _Manifest(
        format_version=FORMAT_VERSION,
        kind=model.kind,
        name=output_directory.resolve().name,
        arrays_sha256=hashlib.sha256(serialized_arrays).hexdigest(),
        settings=model.settings,
        words=model.words,
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / ARRAYS_FILENAME).write_bytes(serialized_arrays)
    (output_directory / MANIFEST_FILENAME).write_text(manifest.model_dump_json(), encoding="utf-8")


def load_baseline(path: str, device: torch.device) -> Baseline:
    """Load the baseline in the directory `path`, for `--model baseline:PATH`. It runs on the CPU for any `device`."""
    directory = Path(path).expanduser()
    manifest_path, arrays_path = directory / MANIFEST_FILENAME, directory / ARRAYS_FILENAME
    if not manifest_path.is_file():
        raise TopicstreamError(f"{directory} has no {MANIFEST_FILENAME}. Create it with `topicstream baseline`.")
    try:
        manifest = _Manifest.model_validate_json(manifest_path.read_bytes())
    except ValidationError as error:
        raise TopicstreamError(f"{manifest_path}: {format_validation_error(error)}") from None
    if manifest.kind not in _CLASS_BY_KIND:
        raise TopicstreamError(
            f"{manifest_path}: unknown kind {manifest.kind!r}. This release supports {', '.join(_CLASS_BY_KIND)}."
        )
    serialized_arrays = arrays_path.read_bytes()
    if hashlib.sha256(serialized_arrays).hexdigest() != manifest.arrays_sha256:
        raise TopicstreamError(
            f"{arrays_path} does not match arrays_sha256 in {MANIFEST_FILENAME}, so it is corrupt or belongs to"
            " another model. Build the baseline again."
        )
    model = _CLASS_BY_KIND[manifest.kind](manifest.words, load(serialized_arrays), manifest.settings)
    model.name = f"{manifest.name}@{manifest.arrays_sha256[:8]}"
    return model
