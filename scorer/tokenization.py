"""Tokenization of texts into a bounded number of windows."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from tokenizers import Tokenizer

from topicstream.schemas.errors import InvalidInputError
from topicstream.scorer.batching import TokenIds

MAX_WINDOW_TOKENS = 126
MAX_WINDOWS = 8
MAX_TOKENS = MAX_WINDOW_TOKENS * MAX_WINDOWS
MAX_CHARS = 12 * MAX_TOKENS  # texts are truncated to this length first, which bounds the cost of tokenization
# A script is supported if the vocabulary has this many tokens in it. English BERT has about 490 Chinese characters,
# but cannot classify Chinese.
_MIN_TOKENS_PER_SUPPORTED_SCRIPT = 600


@dataclass(slots=True)
class TokenizedText:
    windows: list[TokenIds]  # at least one window, without special tokens
    truncated: bool
    unreadable: bool
    no_content: bool = False

    @property
    def is_scorable(self) -> bool:
        return not (self.unreadable or self.no_content)

    def count_tokens(self) -> int:
        return sum(map(len, self.windows))

    def get_flags(self) -> list[str]:
        """Return the value of the topic event's `flags` field."""
        return ["truncated"] * self.truncated + ["unreadable"] * self.unreadable + ["no_content"] * self.no_content


class WindowTokenizer:
    """Wraps a Hugging Face tokenizer, and adds windowing, special tokens and detection of unreadable text."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # tokenize "[SEP]" in a user's text as ordinary characters
        self.tokenizer = tokenizer
        self.checks_scripts = True  # false for a model with known languages, whose texts get the language check instead
        unknown_ids = map(tokenizer.token_to_id, ("[UNK]", "<unk>"))
        self._unknown_id: int = next((token_id for token_id in unknown_ids if token_id is not None), -1)
        # Encode a sample pair to find the special tokens before, between and after the two segments.
        sample = tokenizer.encode("a", "b")
        first_indices, second_indices = (
            [index for index, sequence_id in enumerate(sample.sequence_ids) if sequence_id == segment]
            for segment in (0, 1)
        )
        self._prefix_ids: TokenIds = sample.ids[: first_indices[0]]
        self._separator_ids: TokenIds = sample.ids[first_indices[-1] + 1 : second_indices[0]]
        self._suffix_ids: TokenIds = sample.ids[second_indices[-1] + 1 :]

    def encode_texts(self, texts: Sequence[str]) -> list[TokenIds]:
        """Return the token ids of `texts`, without truncation or special tokens."""
        try:
            return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
        except TypeError:
            raise InvalidInputError("invalid_encoding", "A text contains an unpaired UTF-16 surrogate.") from None

    def tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        """Truncate `texts` to `MAX_CHARS` and `MAX_TOKENS`, and split each into windows.

        A text is unreadable if it has no known token, or if `checks_scripts` is set and most of its letters are in
        unsupported scripts.
        """
        prefixes = [text[:MAX_CHARS] for text in texts]
        return [
            TokenizedText(
                _split_into_windows(token_ids[:MAX_TOKENS]),
                truncated=len(token_ids) > MAX_TOKENS or len(text) > MAX_CHARS,
                unreadable=self.checks_scripts and self._is_unsupported_script(prefix),
            )
            if token_ids.count(self._unknown_id) < len(token_ids)
            else TokenizedText([token_ids[:MAX_WINDOW_TOKENS]], truncated=len(text) > MAX_CHARS, unreadable=True)
            for text, prefix, token_ids in zip(texts, prefixes, self.encode_texts(prefixes), strict=True)
        ]

    def add_special_tokens(self, token_ids: TokenIds) -> TokenIds:
        return self._prefix_ids + token_ids + self._suffix_ids

    def build_pair_input(self, text_ids: TokenIds, label_ids: TokenIds) -> tuple[TokenIds, int]:
        """Join `text_ids` and `label_ids` with special tokens, and return that sequence and the index of the label."""
        first_segment = self._prefix_ids + text_ids + self._separator_ids
        return first_segment + label_ids + self._suffix_ids, len(first_segment)

    def is_word(self, word: str) -> bool:
        """Return whether `word` is a single token in the vocabulary."""
        return self.tokenizer.token_to_id(word) is not None

    def _is_unsupported_script(self, text: str) -> bool:
        """Return whether more than half of the letters in `text` are in unsupported, non-Latin scripts."""
        if text.isascii():
            return False
        letter_counts = Counter(filter(None, map(_get_script, text)))
        unsupported_count = sum(
            count
            for script, count in letter_counts.items()
            if script != "LATIN" and script not in self._supported_scripts
        )
        return 2 * unsupported_count > letter_counts.total()

    @cached_property
    def _supported_scripts(self) -> set[str]:
        # Decode each token, because a byte-level BPE vocabulary spells every script in Latin letters.
        decoded_tokens = self.tokenizer.decode_batch([[index] for index in range(self.tokenizer.get_vocab_size())])
        tokens = {token.strip("#▁ ") for token in decoded_tokens}
        token_counts = Counter(_get_script(token[-1]) for token in tokens if token)
        return {script for script, count in token_counts.items() if count >= _MIN_TOKENS_PER_SUPPORTED_SCRIPT}


@cache
def _get_script(character: str) -> str:
    """Return the first word of the Unicode name of `character`, such as "CYRILLIC", or "" if it is not a letter."""
    return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else ""


def _split_into_windows(token_ids: TokenIds) -> list[TokenIds]:
    """Split `token_ids` into windows of equal length, because a short final window would get unreliable scores."""
    window_count = -(-len(token_ids) // MAX_WINDOW_TOKENS)
    if window_count == 1:
        return [token_ids]
    boundaries = (len(token_ids) * index // window_count for index in range(window_count + 1))
    return [token_ids[start:end] for start, end in pairwise(boundaries)]
