"""The IDF-weighted fraction of each label's name and keywords that occurs in a text."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.scorer.batching import TokenIds
from topicstream.scorer.models.head import Head
from topicstream.scorer.tokenization import TokenizedText

KEYWORD_WEIGHT = 0.5


class LexicalMatcher:
    """A sparse [label_count, stem_count] matrix of weights that are proportional to each stem's IDF.

    The weights of a label's name sum to 1, and those of each keyword sum to `KEYWORD_WEIGHT`.
    """

    def __init__(self, phrases_by_label: Sequence[Sequence[TokenIds]], head: Head, device: torch.device) -> None:
        """Build the matrix from `phrases_by_label`: the token ids of each label's name, then of its keywords."""
        phrases = list(chain.from_iterable(phrases_by_label))
        self._stem_by_token = head.stem_ids.numpy()
        stems = self._stem_by_token[np.fromiter(chain.from_iterable(phrases), np.int64)]
        phrase_indices = np.repeat(np.arange(len(phrases)), list(map(len, phrases)))
        idf = head.stem_idf.numpy()[stems]
        phrase_weights = np.array(
            [KEYWORD_WEIGHT if index else 1 for label in phrases_by_label for index in range(len(label))]
        )
        weights = phrase_weights[phrase_indices] * idf / np.bincount(phrase_indices, idf)[phrase_indices]
        self._unique_stems, column_indices = np.unique(stems, return_inverse=True)
        row_offsets = np.cumsum([0, *(sum(map(len, label)) for label in phrases_by_label[:-1])])
        self._column_indices = torch.tensor(column_indices, device=device)
        self._row_offsets = torch.tensor(row_offsets, device=device)
        self._weights = torch.tensor(weights, dtype=torch.float32, device=device)
        self.nbytes: int = (
            self._unique_stems.nbytes + self._column_indices.nbytes + self._row_offsets.nbytes + self._weights.nbytes
        )

    def compute_overlap(self, texts: Sequence[TokenizedText]) -> Tensor:
        """Return the [text_count, label_count] sums of the weights of the stems in `texts`, clamped to 1."""
        windows = [window for text in texts for window in text.windows]
        stems = self._stem_by_token[np.fromiter(chain.from_iterable(windows), np.int64)]
        text_indices = np.repeat(np.arange(len(texts)), [sum(map(len, text.windows)) for text in texts])
        is_match = np.isin(stems, self._unique_stems, kind="table")
        stem_indices = np.searchsorted(self._unique_stems, stems[is_match])
        flat_indices = torch.from_numpy(stem_indices * len(texts) + text_indices[is_match])
        occurrences = self._weights.new_zeros(len(self._unique_stems) + 1, len(texts))
        occurrences.view(-1).index_fill_(0, flat_indices.to(occurrences.device, non_blocking=True), 1)
        overlap = F.embedding_bag(
            self._column_indices, occurrences, self._row_offsets, mode="sum", per_sample_weights=self._weights
        )
        return overlap.clamp_(max=1).T
