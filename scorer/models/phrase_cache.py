"""An LRU cache of label phrase embeddings, so that a taxonomy update encodes only the changed phrases."""

import hashlib
import threading
from collections.abc import Callable, Sequence

import torch
from cachetools import LRUCache
from torch import Tensor

MAX_PHRASES = 20_000


class PhraseCache:
    def __init__(self) -> None:
        self._embeddings: LRUCache[bytes, bytes] = LRUCache(MAX_PHRASES)
        self._lock = threading.Lock()

    def get_embeddings(self, phrases: Sequence[str], encode_phrases: Callable[[Sequence[str]], Tensor]) -> Tensor:
        """Return one embedding per phrase, calling `encode_phrases` once for all cache misses."""
        keys = [hashlib.sha256(phrase.encode()).digest() for phrase in phrases]  # bounds the key size of long examples
        with self._lock:
            rows = [self._embeddings.get(key, b"") for key in keys]
        if missing_indices := [index for index, row in enumerate(rows) if not row]:
            embeddings = encode_phrases([phrases[index] for index in missing_indices]).numpy()
            with self._lock:
                for index, embedding in zip(missing_indices, embeddings, strict=True):
                    self._embeddings[keys[index]] = rows[index] = embedding.tobytes()
        return torch.frombuffer(bytearray().join(rows), dtype=torch.float32).view(len(rows), -1)
