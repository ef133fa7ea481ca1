"""The torch backend for the BERT in bert.py, which runs on packed sequences."""

from collections.abc import Sequence

import torch
from torch import Tensor

from topicstream.scorer.batching import TokenIds, pack_sequences, run_in_batches
from topicstream.scorer.devices import has_cpu_feature
from topicstream.scorer.encoders.bert import Bert
from topicstream.scorer.encoders.onednn import convert_linear_layers

# A dummy sequence pads each forward pass to a multiple of this token count, because oneDNN compiles and caches one
# kernel per input size.
_TOKEN_COUNT_MULTIPLE = 32


def run_packed(
    network: Bert, sequences: Sequence[TokenIds], second_segment_starts: Sequence[int] | None = None
) -> Tensor:
    """Run `network` on `sequences` in packed batches, and return one output row per sequence."""
    device = network.embedding_norm.weight.device

    def run_batch(indices: list[int]) -> Tensor:
        batch_sequences = [sequences[index] for index in indices]
        batch_starts = second_segment_starts and [second_segment_starts[index] for index in indices]
        if padding_length := -sum(map(len, batch_sequences)) % _TOKEN_COUNT_MULTIPLE:
            batch_sequences.append([0] * padding_length)
            batch_starts = batch_starts and [*batch_starts, padding_length]
        output: Tensor = network(pack_sequences(batch_sequences, device, batch_starts))
        return output[: len(indices)]

    return run_in_batches(sequences, device, run_batch)


class TorchRunner:
    """Runs `network` for inference, in float16 on CUDA and in float32 on the CPU.

    On a CPU with AVX-512 BF16, the linear layers of the transformer blocks use bfloat16 unless `exact` is true.
    """

    def __init__(self, network: Bert, device: torch.device, *, exact: bool = False) -> None:
        self.network = network.to(device, torch.float16 if device.type == "cuda" else torch.float32).eval()
        linear_dtype = torch.bfloat16 if has_cpu_feature("avx512_bf16") and not exact else torch.float32
        convert_linear_layers(network.layers, linear_dtype)

    @torch.inference_mode()
    def __call__(self, sequences: Sequence[TokenIds], second_segment_starts: Sequence[int] | None = None) -> Tensor:
        return run_packed(self.network, sequences, second_segment_starts)
