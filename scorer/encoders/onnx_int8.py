"""The CPU backend of the text encoder: an int8 ONNX export of the torch network, run by ONNX Runtime."""

import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from huggingface_hub.constants import HF_ASSETS_CACHE
from numpy.typing import NDArray
from torch import Tensor, nn

from topicstream.scorer.batching import PackedBatch, TokenIds
from topicstream.scorer.devices import has_cpu_feature
from topicstream.scorer.encoders.bert import TextEncoder
from topicstream.scorer.storage.atomic_write import write_atomically

EXPORT_VERSION = 1  # part of the cache key: increment it when bert.py or this file changes what an export computes
_MAX_QUEUED_SEQUENCES = 256  # per call, so that compiling a large taxonomy does not starve concurrent scoring


class Int8Runner:
    """Runs one sequence per inference call, on a thread pool with one thread per core.

    Dynamic quantization scales the activations per call, so batching would make a score depend on the other sequences.
    `build_network` is called only if no export is cached for `model_digest`.
    """

    def __init__(self, build_network: Callable[[], TextEncoder], model_digest: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        onnxruntime.disable_telemetry_events()  # for a host process that imported onnxruntime before topicstream
        onnx_model = _get_or_create_export(build_network, model_digest)
        self._session = onnxruntime.InferenceSession(onnx_model, options, ["CPUExecutionProvider"])
        self._executor = ThreadPoolExecutor(torch.get_num_threads(), "encoder")

    def __call__(self, sequences: Sequence[TokenIds]) -> Tensor:
        embeddings: list[NDArray[np.float32]] = []
        for start in range(0, len(sequences), _MAX_QUEUED_SEQUENCES):
            embeddings += self._executor.map(self._encode_sequence, sequences[start : start + _MAX_QUEUED_SEQUENCES])
        return torch.from_numpy(np.concatenate(embeddings))

    def _encode_sequence(self, token_ids: TokenIds) -> NDArray[np.float32]:
        inputs = {"ids": np.array(token_ids, np.int64), "positions": np.arange(len(token_ids), dtype=np.int64)}
        embedding: NDArray[np.float32] = self._session.run(None, inputs)[0]
        return embedding


class _SingleSequenceEncoder(nn.Module):
    """Adapts `TextEncoder` to the plain tensor arguments that the ONNX tracer requires."""

    def __init__(self, network: TextEncoder) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: Tensor, position_ids: Tensor) -> Tensor:
        zero = torch.zeros(1, dtype=torch.int64)
        embedding: Tensor = self.network(PackedBatch(input_ids, zero, position_ids, zero, lengths=[0]))
        return embedding


def _get_or_create_export(build_network: Callable[[], TextEncoder], model_digest: str) -> str | bytes:
    """Return the path of the cached export for `model_digest`, or the export's bytes if it cannot be cached."""
    # Without VNNI, 8-bit multiplication on x86 saturates unless the weights are limited to 7 bits.
    weight_bits = 8 if has_cpu_feature("avx512_vnni", "avx_vnni", "neon") else 7
    path = Path(HF_ASSETS_CACHE, "topicstream", f"{model_digest}-{weight_bits}bit-v{EXPORT_VERSION}.onnx")
    if path.exists():
        return str(path)
    model_bytes = _export_quantized_model(build_network(), weight_bits)
    with suppress(OSError):  # with a read-only cache, every start repeats the export, which takes about 2 s
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(model_bytes)
        return str(path)
    return model_bytes


def _export_quantized_model(network: TextEncoder, weight_bits: int) -> bytes:
    """Export `network` to ONNX, and quantize its MatMul weights to `weight_bits` (7 or 8)."""
    import onnx
    from onnxruntime.quantization import quant_utils, quantize_dynamic

    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _SingleSequenceEncoder(network.float()).eval(),
            (torch.arange(4), torch.arange(4)),
            buffer,  # type: ignore[arg-type]
            dynamo=False,  # the tracer takes under a second, and torch.export takes many seconds
            input_names=["ids", "positions"],
            dynamic_axes={"ids": [0], "positions": [0]},
            opset_version=20,
        )

    float_model = onnx.load_from_string(buffer.getvalue())
    quant_utils.add_pre_process_metadata(float_model)  # without it the quantizer warns that an optional step is missing
    # The quantizer calls logging.info(), which permanently adds a handler to a root logger that has none.
    null_handler = logging.NullHandler()
    logging.root.addHandler(null_handler)
    try:
        with tempfile.TemporaryDirectory() as directory:
            output_path = Path(directory, "int8.onnx")
            quantize_dynamic(float_model, output_path, ["MatMul"], per_channel=True, reduce_range=weight_bits == 7)
            return output_path.read_bytes()
    finally:
        logging.root.removeHandler(null_handler)
