"""The base class of the baselines, which tokenize into whole words and keep their parameters in NumPy arrays."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.batching import TokenIds
from topicstream.scorer.label_text import build_label_texts
from topicstream.scorer.tokenization import MAX_CHARS, TokenizedText

Array = NDArray[Any]

WORD_PATTERN = re.compile(r"[^\W\d_]+")
# scikit-learn's list would also drop "fire", "interest" and "computer", which are labels.
STOP_WORDS = frozenset(
    WORD_PATTERN.findall(
        "a about after all also an and any are as at be been but by can could did do does for from had has have he her "
        "him his how i if in into is it its me my no not of on or our out s she so some t than that the their them "
        "then there these they this those to up was we were what when where which while who will with would you your"
    )
)


@dataclass(frozen=True)
class CompiledLabels:
    """A compiled taxonomy. `matrix` is a dense or sparse array with one row per label."""

    matrix: Any

    @property
    def nbytes(self) -> int:
        return int(12 * self.matrix.nnz if sparse.issparse(self.matrix) else self.matrix.nbytes)


class Baseline(ABC):
    kind: ClassVar[str]
    device = torch.device("cpu")
    calibrator = None
    languages = None

    def __init__(self, words: list[str], arrays: dict[str, Array], settings: dict[str, Any]) -> None:
        """Create a baseline with the vocabulary `words`. The keys of `arrays` and `settings` are stored on disk."""
        self.name, self.words, self.arrays, self.settings = self.kind, words, arrays, settings
        self._id_by_word = {word: word_id for word_id, word in enumerate(words)}
        self._stop_word_ids = {self._id_by_word[word] for word in STOP_WORDS if word in self._id_by_word}

    @abstractmethod
    def compile(self, taxonomy: Taxonomy) -> Any: ...

    @abstractmethod
    def compute_scores(self, texts: Sequence[TokenIds], labels: Any) -> Array:
        """Return the [texts, labels] scores of `texts` against `labels`, which is the result of `compile`."""

    def tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        text_ids = [self.encode_text(text[:MAX_CHARS]) for text in texts]
        return [
            TokenizedText([ids], truncated=len(text) > MAX_CHARS, unreadable=not ids)
            for text, ids in zip(texts, text_ids, strict=True)
        ]

    def score(self, groups: Sequence[tuple[Sequence[TokenizedText], Any]]) -> list[torch.Tensor]:
        group_scores = (self.compute_scores([text.windows[0] for text in texts], labels) for texts, labels in groups)
        return [torch.from_numpy(scores).float().clamp(0, 1) for scores in group_scores]

    def estimate_cost(self, token_count: int, label_count: int) -> float:
        return (1 + label_count / 1000) / 256

    def is_word(self, word: str) -> bool:
        return word in self._id_by_word

    def encode_text(self, text: str) -> TokenIds:
        """Return the IDs of the known words in `text`, looking each up in lower, original and then title case."""
        get_id = self._id_by_word.get
        word_ids = (get_id(word.lower(), get_id(word, get_id(word.title()))) for word in WORD_PATTERN.findall(text))
        return [word_id for word_id in word_ids if word_id is not None]

    def encode_labels(self, taxonomy: Taxonomy) -> list[TokenIds]:
        """Encode each label of `taxonomy` as one text that consists of its name, keywords and description."""
        labels = build_label_texts(taxonomy, self.is_word)
        return [self.encode_text(" ".join([label.name, *label.keywords, label.description])) for label in labels]

    def count_words(self, texts: Sequence[TokenIds]) -> sparse.csr_array:
        """Return the [texts, words] counts of `texts`. Stop words are excluded, unless a text has no other words."""
        filtered_texts = [[word_id for word_id in ids if word_id not in self._stop_word_ids] or ids for ids in texts]
        rows = np.repeat(np.arange(len(texts)), [len(ids) for ids in filtered_texts])
        columns = np.array([word_id for ids in filtered_texts for word_id in ids], dtype=np.intp)
        return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (len(texts), len(self.words)))
