"""Access to a Hugging Face checkpoint in a directory or on the Hub. No code from the checkpoint is executed."""

import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.encoders.bert import BertConfig

_HUB_PROBE_TIMEOUT_SECONDS = 5

# Regular expression substitutions, applied in order, from Hugging Face tensor keys to those of encoders/bert.py.
_KEY_SUBSTITUTIONS = {
    r"^bert\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"^embeddings\.word_embeddings": "word_embeddings",
    r"^embeddings\.position_embeddings": "position_embeddings",
    r"^embeddings\.token_type_embeddings": "token_type_embeddings",
    r"^embeddings\.LayerNorm": "embedding_norm",
    r"^encoder\.layer": "layers",
    r"attention\.self\.": "",
    r"attention\.output\.dense": "attention_output",
    r"attention\.output\.LayerNorm": "attention_norm",
    r"intermediate\.dense": "ffn_up",
    r"output\.dense": "ffn_down",
    r"output\.LayerNorm": "ffn_norm",
    r"^pooler\.dense": "pooler",
}


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a local directory or a Hugging Face id
    revision: str | None = None

    def find_file(self, filename: str, *, download: bool = True) -> Path | None:
        """Return the local path of `filename`, or None if it does not exist, or is not cached and not `download`."""
        if Path(self.source).is_dir():
            path = Path(self.source, filename)
            return path if path.exists() else None

        import httpx
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.source, filename, revision=self.revision, local_files_only=not download))
        except errors.EntryNotFoundError:  # the file is not on the Hub, or is not cached in offline mode
            return None
        except (OSError, httpx.HTTPError, errors.HFValidationError) as error:
            raise TopicstreamError(
                f"The model {self.source!r} is not a directory, and downloading {filename} from Hugging Face failed "
                f"({type(error).__name__})."
            ) from error

    def find_metadata_file(self, filename: str) -> Path | None:
        """Find `filename`, which the model can load without, and never delay an offline start for it."""
        return self.find_file(filename, download=self._can_download_metadata)

    @cached_property
    def _can_download_metadata(self) -> bool:
        """Whether the Hub answers one request that is not retried. Offline, `hf_hub_download` retries for over 20 s."""
        if Path(self.source).is_dir():
            return False

        import httpx
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

        try:
            url = hf_hub_url(self.source, "config.json", revision=self.revision)
            get_hf_file_metadata(url, timeout=_HUB_PROBE_TIMEOUT_SECONDS)
        except errors.EntryNotFoundError:  # a model directory on the Hub has no config.json
            pass
        except (OSError, httpx.HTTPError, errors.HFValidationError):
            return False
        return True

    def require_file(self, *filenames: str) -> Path:
        """Return the path of the first of `filenames` that exists, or raise `TopicstreamError`."""
        for filename in filenames:
            if path := self.find_file(filename):
                return path
        message = f"Found no {' or '.join(filenames)} for the model {self.source!r}."
        if not Path(self.source).is_dir():
            message += " It is not a directory, and the file could not be downloaded from Hugging Face."
        raise TopicstreamError(message)

    @cached_property
    def config(self) -> dict[str, Any]:
        try:
            return dict(orjson.loads(self.require_file("config.json").read_bytes()))
        except ValueError as error:
            raise TopicstreamError(f"The config.json of {self.source!r} is not valid JSON: {error}.") from None

    @property
    def commit(self) -> str | None:
        """The hash of the resolved Hub commit, or None for a local directory."""
        return None if Path(self.source).is_dir() else self.require_file("config.json").parent.name

    @property
    def is_bert(self) -> bool:
        """Whether encoders/bert.py implements this checkpoint's architecture."""
        return (
            self.config.get("model_type") == "bert"
            and self.config.get("hidden_act", "gelu") == "gelu"
            and self.config.get("position_embedding_type", "absolute") == "absolute"
        )

    def load_bert_config(self) -> BertConfig:
        if not self.is_bert:
            raise TopicstreamError(
                "A backbone must be a BERT with GELU activations and absolute position embeddings, but "
                f"{self.source!r} has model_type={self.config.get('model_type')!r}, "
                f"hidden_act={self.config.get('hidden_act')!r} and "
                f"position_embedding_type={self.config.get('position_embedding_type')!r}."
            )
        return BertConfig(
            **{field.name: self.config[field.name] for field in fields(BertConfig) if field.name in self.config}
        )

    def require_weights_file(self) -> Path:
        return self.require_file("model.safetensors", "pytorch_model.bin")

    def load_state_dict(self) -> dict[str, Tensor]:
        return convert_hugging_face_state(read_tensors(self.require_weights_file()))

    def load_tokenizer(self) -> Tokenizer:
        path = self.require_file("tokenizer.json", "vocab.txt", "vocab.json", "spm.model", "sentencepiece.bpe.model")
        try:
            if path.name == "tokenizer.json":
                return Tokenizer.from_file(str(path))

            from transformers import AutoTokenizer

            auto_tokenizer = AutoTokenizer.from_pretrained(self.source, revision=self.revision, trust_remote_code=False)
            return Tokenizer.from_str(auto_tokenizer.backend_tokenizer.to_str())
        except Exception as error:  # the tokenizers library raises plain Exception
            raise TopicstreamError(f"Failed to load the tokenizer from {path}: {str(error).strip()[:300]}") from error


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read the safetensors or PyTorch file at `path`. A pickle is loaded with `weights_only`, so it cannot run code."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise TopicstreamError(f"{path} is corrupt, or contains objects other than tensors.") from error


def convert_hugging_face_state(hugging_face_state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename the keys of `hugging_face_state` for encoders/bert.py, and fuse each query, key and value into `qkv`."""
    state_dict = {}
    for key, tensor in hugging_face_state.items():
        for pattern, replacement in _KEY_SUBSTITUTIONS.items():
            key = re.sub(pattern, replacement, key)
        state_dict[key] = tensor
    for query_key in [key for key in state_dict if ".query." in key]:
        projections = [state_dict.pop(query_key.replace("query", name)) for name in ("query", "key", "value")]
        state_dict[query_key.replace("query", "qkv")] = torch.cat(projections)
    return state_dict
