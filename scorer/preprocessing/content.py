"""Detects messages that have no topic, such as "thanks", "asdf" or an out-of-office reply."""

import re

from topicstream.scorer.preprocessing.vocabulary import FILLER_WORDS, MESSAGE_KINDS, NEUTRAL_WORDS

_MAX_CHARS = 1000  # A longer text is assumed to have content if it has a letter.
_MAX_NEUTRAL_WORDS = 3
_PROBE_WORDS = 12
_LETTER = re.compile(r"[^\W\d_]")
# A problem report or a how-to question has content even if all its words are routine: "Thanks, but I can't get in."
_PROBLEM = re.compile(
    r"""(?:\bnot|n['’]?t|\bnever|\bcannot)\ (?:\w++\ )?
        (?:get|got|receive|see|come|work|(?:re)?solve|fix|find|close|call)
      |\bhow\ (?:do\ i|can\ i|to)\b|\bwhere\b|\b(?:is|was|too|are)\ (?:still\ )?late\b""",
    re.I | re.X,
)
_UUID = re.compile(r"\b[a-f\d]{8}(?:-[a-f\d]{4}){3}-[a-f\d]{12}\b", re.I)
_TOKEN = re.compile(r"[^\W_]+(?:['’][a-z]+)?")
_CONTRACTION = re.compile(r"['’](?:s|m|d|ll|re|ve)$")
_ADDRESSED_NAME = re.compile(
    r"\b((?i:thanks|thank you|cheers|regards|contact|colleague|reach out to),?)"
    r"(?: [A-Z][a-z]++){1,2}(?=[,.!]|$| (?:at|on|in)\b)"
)
_ACRONYMS = frozenset(["IT", "US", "WHO"])  # Their lowercase forms are filler words.
_REPEATED_LETTER = re.compile(r"(.)\1+")
_STRETCHED_LETTER = re.compile(r"(.)\1\1")
_NOISE = re.compile(
    r"""\d++(?:st|nd|rd|th|am|pm)?|[a-z]|v\d++  # Numbers, single letters and versions.
      | (?=(?:\D*+\d){5})[a-z\d]++|(?=(?:\D*+\d){3})(?:0x)?[a-f\d]{6,}+  # Identifiers.
      | ([a-z]{1,3}?)\1{2,}[a-z]?  # Repeated keys.
      | [b-df-hj-np-tv-xz]{6,}+""",
    re.X,
)
_KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm", "abcdefghijklmnopqrstuvwxyz")
_KEY_SEQUENCES = frozenset(
    keys[start : start + 4] for row in _KEYBOARD_ROWS for keys in (row, row[::-1]) for start in range(len(keys) - 3)
) - {"erty", "wert", "trew"}  # These occur in real words.
_KNOWN_WORDS = FILLER_WORDS.union(*(words for _, words in MESSAGE_KINDS))
_SQUEEZED_FILLER_WORDS = frozenset(_REPEATED_LETTER.sub(r"\1", word) for word in FILLER_WORDS)


def has_content(text: str) -> bool:
    """Return False if the cleaned `text` has only filler words, noise and the words of one kind of routine message.

    Any other word is content, so unknown words and other languages always are.
    """
    if len(text) > _MAX_CHARS:
        return _LETTER.search(text) is not None
    # Most texts are decided by one of their first words, before any pattern scans the whole text.
    if any(_is_topic_word(word) for word in text.split(maxsplit=_PROBE_WORDS)[:_PROBE_WORDS]):
        return True
    routine_words, neutral_words = set(), set()
    for token in _TOKEN.finditer(_ADDRESSED_NAME.sub(r"\1", _UUID.sub("", text) if "-" in text else text)):
        if token[0] in _ACRONYMS and (text == token[0] or not text.isupper()):
            return True
        word = token[0].lower()
        if not word.isalnum():
            word = _CONTRACTION.sub("", word).replace("'", "").replace("’", "")
        if word in NEUTRAL_WORDS:
            neutral_words.add(word)
        elif word in FILLER_WORDS:
            continue
        elif word in _KNOWN_WORDS:
            routine_words.add(word)
        elif not _is_noise(word):
            return True
    if _PROBLEM.search(text):
        return True
    if not routine_words and len(neutral_words) <= _MAX_NEUTRAL_WORDS:
        return False
    return not any(routine_words <= words and pattern.search(text) for pattern, words in MESSAGE_KINDS)


def _is_topic_word(word: str) -> bool:
    return word.isalpha() and word.islower() and word not in _KNOWN_WORDS and not _is_noise(word)


def _is_noise(word: str) -> bool:
    """Return True if the lowercase `word` is a number, an identifier, random keys or a stretched filler word."""
    return bool(
        _NOISE.fullmatch(word)
        or (word[:4] in _KEY_SEQUENCES or word[-4:] in _KEY_SEQUENCES)
        or (_STRETCHED_LETTER.search(word) and _REPEATED_LETTER.sub(r"\1", word) in _SQUEEZED_FILLER_WORDS)
    )
