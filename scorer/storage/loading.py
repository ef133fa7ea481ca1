"""Resolution of a model name, directory or Hugging Face id to a model on a device."""

import hashlib
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.confidence.calibrator import CALIBRATOR_FILENAME, Calibrator
from topicstream.scorer.encoders.bert import PairEncoder, TextEncoder
from topicstream.scorer.encoders.packed import TorchRunner
from topicstream.scorer.model_names import CASCADE_MODEL, FAST_MODEL, PAIR_MODEL
from topicstream.scorer.models.base import Model
from topicstream.scorer.models.bi_encoder import BiEncoderModel, EncodeFunction
from topicstream.scorer.models.cascade import CascadeModel
from topicstream.scorer.models.cross_encoder import (
    ENTAILMENT_INDEX,
    NOT_ENTAILMENT_INDEX,
    CrossEncoderModel,
    build_entailment_function,
)
from topicstream.scorer.models.head import Head
from topicstream.scorer.models.headless import fit_headless_encoder
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.storage.entailment import load_entailment_model
from topicstream.scorer.storage.model_card import read_languages
from topicstream.scorer.storage.model_directory import (
    MANIFEST_FILENAME,
    WEIGHTS_FILENAME,
    Manifest,
    merge_delta,
    read_delta,
    read_manifest,
)
from topicstream.scorer.storage.sentence_encoder import check_sentence_encoder, find_pooling_config
from topicstream.scorer.tokenization import WindowTokenizer

BUNDLED_MODELS_DIRECTORY = Path(__file__).parents[1] / "weights"

EncoderModel = BiEncoderModel | CrossEncoderModel


def load_model(source: str, device: torch.device) -> Model[Any]:
    """Load `source`, which is a bundled model's name, `<plugin>:<argument>`, a directory or a Hugging Face id."""
    if source == CASCADE_MODEL:
        bi_encoder, cross_encoder = load_model(FAST_MODEL, device), load_model(PAIR_MODEL, device)
        assert isinstance(bi_encoder, BiEncoderModel) and isinstance(cross_encoder, CrossEncoderModel)
        digest = _hash_strings(bi_encoder.name, cross_encoder.name)
        return CascadeModel(f"{source}@{digest[:8]}", bi_encoder, cross_encoder)
    plugin_name, separator, argument = source.partition(":")
    for plugin in entry_points(group="topicstream.models", name=plugin_name) if separator else ():
        model: Model[Any] = plugin.load()(argument, device)
        return model

    if source in (FAST_MODEL, PAIR_MODEL):
        source = str(BUNDLED_MODELS_DIRECTORY / source)
    elif "/" not in source and not Path(source).is_dir():
        raise TopicstreamError(
            f"There is no model {source!r}. The model must be {FAST_MODEL}, {PAIR_MODEL}, {CASCADE_MODEL}, "
            "a directory, or a Hugging Face id such as facebook/bart-large-mnli."
        )
    return _load_encoder_model(Checkpoint(source), device)


def _load_encoder_model(checkpoint: Checkpoint, device: torch.device) -> EncoderModel:
    """Load `checkpoint`, a model directory or a third-party model, with its languages and its calibrator."""
    if checkpoint.find_file(MANIFEST_FILENAME):
        manifest = read_manifest(checkpoint)
        languages = manifest.languages  # not the backbone's, because the corpus may be in another language
        model = _load_model_directory(checkpoint, manifest, device)
        calibrator_path = checkpoint.find_metadata_file(CALIBRATOR_FILENAME)
    else:
        model = _load_third_party_model(checkpoint, device)
        languages, calibrator_path = read_languages(checkpoint), None
    model.languages = languages
    model.tokenizer.checks_scripts = languages is None
    model.calibrator = _load_calibrator(model, calibrator_path)
    return model


def _load_calibrator(model: EncoderModel, path: Path | None) -> Calibrator:
    """Load the calibrator at `path`, or else that of the bundled model with the same architecture as `model`."""
    bundled_name = FAST_MODEL if isinstance(model, BiEncoderModel) else PAIR_MODEL
    path = path or BUNDLED_MODELS_DIRECTORY / bundled_name / CALIBRATOR_FILENAME
    try:
        return Calibrator.from_file(path, model.device)
    except RuntimeError as error:
        raise TopicstreamError(f"{path} is not a valid calibrator: {' '.join(str(error).split())[:300]}") from error


def _load_third_party_model(checkpoint: Checkpoint, device: torch.device) -> EncoderModel:
    source = checkpoint.source
    if is_sentence_encoder := find_pooling_config(checkpoint) is not None:
        check_sentence_encoder(checkpoint)
    digest = _hash_strings(_compute_fingerprint(checkpoint))
    name = f"{Path(source).resolve().name if Path(source).is_dir() else source}@{digest[:8]}"
    if is_sentence_encoder:
        return fit_headless_encoder(_load_bi_encoder(name, digest, checkpoint, {}, device))
    return load_entailment_model(name, checkpoint, device)


def _load_model_directory(directory: Checkpoint, manifest: Manifest, device: torch.device) -> EncoderModel:
    backbone = manifest.get_backbone()
    weights_path = directory.require_file(WEIGHTS_FILENAME)
    delta = read_delta(weights_path)
    digest = _hash_strings(_compute_fingerprint(backbone), _hash_file(weights_path))
    name = f"{manifest.name}@{digest[:8]}"
    if manifest.kind == "embedding":
        return _load_bi_encoder(name, digest, backbone, delta, device, manifest.label_prefix)
    network = PairEncoder.from_state_dict(merge_delta(backbone.load_state_dict(), delta), backbone.load_bert_config())
    compute_log_odds = build_entailment_function(TorchRunner(network, device), ENTAILMENT_INDEX, NOT_ENTAILMENT_INDEX)
    return CrossEncoderModel(name, device, WindowTokenizer(backbone.load_tokenizer()), compute_log_odds)


def _load_bi_encoder(
    name: str,
    digest: str,
    backbone: Checkpoint,
    delta: Mapping[str, Tensor],
    device: torch.device,
    label_prefix: str = "",
) -> BiEncoderModel:
    def build_network() -> TextEncoder:
        return TextEncoder.from_state_dict(merge_delta(backbone.load_state_dict(), delta), backbone.load_bert_config())

    runner: EncodeFunction
    if device.type == "cpu":
        from topicstream.scorer.encoders.onnx_int8 import Int8Runner

        runner = Int8Runner(build_network, digest)
    else:
        runner = TorchRunner(build_network(), device)
    tokenizer = WindowTokenizer(backbone.load_tokenizer())
    head = Head.from_state_dict(delta, backbone.load_bert_config())
    return BiEncoderModel(name, device, tokenizer, runner, head, label_prefix)


def _compute_fingerprint(checkpoint: Checkpoint) -> str:
    """Return the Hub commit of `checkpoint`, or for a local directory a hash of its weights and config."""
    return checkpoint.commit or _hash_strings(_hash_file(checkpoint.require_weights_file()), repr(checkpoint.config))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_strings(*strings: str) -> str:
    return hashlib.sha256(" ".join(strings).encode()).hexdigest()[:32]
