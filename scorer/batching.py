"""Packing of token sequences into flat tensors, so that a forward pass needs no padding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np
import torch
from torch import Tensor

TokenIds = list[int]

# Token budget of one forward pass by device type: small enough to fit the CPU cache, and large enough on CUDA to
# amortise the kernel launch overhead.
FORWARD_PASS_TOKEN_BUDGETS = {"cpu": 1024, "cuda": 65_536}


@dataclass(frozen=True)
class PackedBatch:
    """Concatenated sequences. The first three tensors have one element per token."""

    input_ids: Tensor
    token_type_ids: Tensor
    position_ids: Tensor
    offsets: Tensor  # the start index of each sequence, followed by the total token count
    lengths: list[int]

    def group_equal_lengths(self) -> list[tuple[int, int]]:
        """Return (sequence_count, length) for each run of consecutive sequences of equal length."""
        return [(len(list(group)), length) for length, group in groupby(self.lengths)]


def pack_sequences(
    sequences: Sequence[TokenIds], device: torch.device, second_segment_starts: Sequence[int] | None = None
) -> PackedBatch:
    """Concatenate `sequences` and copy them to `device` in one transfer.

    The token type id of sequence `i` is 1 from index `second_segment_starts[i]` onward, and otherwise 0.
    """
    lengths = list(map(len, sequences))
    offsets = np.cumsum([0, *lengths])
    token_count = int(offsets[-1])
    input_ids = np.fromiter(chain.from_iterable(sequences), np.int32, token_count)
    position_ids = np.arange(token_count) - np.repeat(offsets[:-1], lengths)
    first_segment_lengths = lengths if second_segment_starts is None else second_segment_starts
    token_type_ids = position_ids >= np.repeat(first_segment_lengths, lengths)
    host_buffer = torch.from_numpy(np.concatenate([input_ids, token_type_ids, position_ids, offsets], dtype=np.int32))
    views = host_buffer.to(device, non_blocking=True).split([token_count, token_count, token_count, len(offsets)])
    return PackedBatch(views[0], views[1], views[2], views[3], lengths)


def group_by_token_budget(lengths: Sequence[int], token_budget: int) -> Iterator[list[int]]:
    """Yield the indices of `lengths`, shortest first, in groups of at most `token_budget` tokens.

    A sequence that is longer than `token_budget` forms its own group.
    """
    group: list[int] = []
    token_count = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and token_count + lengths[index] > token_budget:
            yield group
            group, token_count = [], 0
        group.append(index)
        token_count += lengths[index]
    if group:
        yield group


def run_in_batches(
    sequences: Sequence[TokenIds], device: torch.device, run_batch: Callable[[list[int]], Tensor]
) -> Tensor:
    """Call `run_batch` with the indices of each forward pass, and return its rows in the order of `sequences`."""
    groups = list(group_by_token_budget(list(map(len, sequences)), FORWARD_PASS_TOKEN_BUDGETS[device.type]))
    order = torch.tensor([index for group in groups for index in group]).argsort().to(device, non_blocking=True)
    return torch.cat([run_batch(group) for group in groups])[order]


def reduce_segments(rows: Tensor, lengths: Sequence[int], reduction: str) -> Tensor:
    """Split `rows` into consecutive segments of `lengths`, and apply `reduction` ("mean", "sum" or "max") to each."""
    if len(rows) == len(lengths):
        return rows
    device_lengths = torch.tensor(lengths).to(rows.device, non_blocking=True)
    return torch.segment_reduce(rows, reduction, lengths=device_lengths, unsafe=True)
