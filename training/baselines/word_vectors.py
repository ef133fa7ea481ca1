"""The word-vector baseline: the cosine similarity between the mean word vectors of a text and a label."""

import codecs
import gzip
import zlib
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.batching import TokenIds
from topicstream.training.baselines.baseline import WORD_PATTERN, Array, Baseline, CompiledLabels


class WordVectors(Baseline):
    kind = "word-vectors"

    def compile(self, taxonomy: Taxonomy) -> CompiledLabels:
        return CompiledLabels(self.embed_texts(self.encode_labels(taxonomy)))

    def compute_scores(self, texts: Sequence[TokenIds], labels: CompiledLabels) -> Array:
        return np.asarray(self.embed_texts(texts) @ labels.matrix.T)

    def embed_texts(self, texts: Sequence[TokenIds]) -> Array:
        """Return the L2-normalized mean word vector of each of `texts`."""
        return np.asarray(normalize(self.count_words(texts) @ self.arrays["vectors"]))

    def subtract_mean(self) -> "WordVectors":
        """Return a copy without the frequency-weighted mean vector, which biases scores to the most general label.

        Vector files list words in order of frequency, so the frequencies are estimated with Zipf's law.
        """
        vectors = self.arrays["vectors"]
        frequencies = 1 / np.arange(10, 10 + len(vectors), dtype=np.float32)
        return WordVectors(self.words, {"vectors": vectors - frequencies @ vectors / frequencies.sum()}, {})


def read_word2vec(path: Path, max_word_count: int) -> WordVectors:
    """Read the first (most frequent) `max_word_count` words of `path`, skipping phrases and numbers."""
    vectors: dict[str, Array] = {}
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            declared_count, dimension_count = map(int, file.readline(100).removeprefix(codecs.BOM_UTF8).split())
            is_binary = ".bin" in path.suffixes
            entries = _read_binary_entries(file, dimension_count) if is_binary else _read_text_entries(file)
            entry_count = 0
            for word, vector in islice(entries, declared_count):
                entry_count += 1
                if len(vector) != dimension_count or not np.isfinite(vector).all():
                    raise ValueError(f"entry {entry_count} does not have {dimension_count} finite values")
                if WORD_PATTERN.fullmatch(word):
                    vectors.setdefault(word, vector)
                if len(vectors) == max_word_count:
                    break
            if not vectors or (entry_count < declared_count and len(vectors) < max_word_count):
                raise ValueError(
                    f"it ends after {entry_count:,} of {declared_count:,} entries, of which {len(vectors):,} are words"
                )
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise TopicstreamError(
            f"{path} is not in word2vec's format ({str(error)[:100]}). The first line must have the word count and the"
            " dimension count, and the name of a binary file must contain .bin."
        ) from None
    return WordVectors(list(vectors), {"vectors": np.stack(list(vectors.values()))}, {})


def _read_text_entries(file: BufferedIOBase) -> Iterator[tuple[str, Array]]:
    for word, *values in filter(None, map(bytes.split, file)):
        yield word.decode(errors="replace"), np.array(values, dtype=np.float32)


def _read_binary_entries(file: BufferedIOBase, dimension_count: int) -> Iterator[tuple[str, Array]]:
    word = bytearray()
    while byte := file.read(1):
        if byte == b" ":
            yield word.decode(errors="replace").strip(), np.frombuffer(file.read(4 * dimension_count), "<f4")
            word.clear()
        else:
            word += byte
