"""The interface that `Classifier` requires of a model."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.confidence.calibrator import Calibrator
from topicstream.scorer.tokenization import TokenizedText


class CompiledTaxonomy(Protocol):
    """The data that a model precomputes for a taxonomy, independently of any text."""

    @property
    def nbytes(self) -> int: ...

    @property
    def label_embeddings(self) -> Tensor:
        """Unit vectors whose dot products are the similarities between labels. Only a calibrator uses them."""


class Model[C: CompiledTaxonomy](Protocol):
    name: str  # "<name>@<hash of the weights>"
    device: torch.device
    calibrator: Calibrator | None  # without one, a label's confidence is its score
    languages: frozenset[str] | None  # the ISO 639-1 codes of the supported languages, or None if they are unknown

    def compile(self, taxonomy: Taxonomy) -> C: ...

    def tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        """Tokenize `texts`. Only this model's `score` interprets the ids in `TokenizedText.windows`."""

    def score(self, groups: Sequence[tuple[Sequence[TokenizedText], C]]) -> list[Tensor]:
        """Return [text_count, label_count] scores in [0, 1], on `device`, for each (texts, taxonomy) in `groups`."""

    def estimate_cost(self, token_count: int, label_count: int, /) -> float:
        """Estimate the cost of scoring `token_count` tokens against `label_count` labels; a full micro-batch is 1."""
