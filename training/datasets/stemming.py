"""A suffix-stripping stemmer for English. The bundled weights store its stems, so a change requires retraining."""

import re
from collections.abc import Iterable, Set

_STOP_WORDS = {"a", "an", "and", "at", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with"}


def stem_word(word: str) -> str:
    """Strip inflectional suffixes from `word`: `bake`, `bakes` and `baking` all become `bak`."""
    if len(word) <= 3:
        return word
    word = re.sub(r"(?<!s)s$", "", re.sub(r"ies$", "y", word))
    stripped = re.sub(r"(ing|ed)$", "", word)
    if len(word) > len(stripped) > 2:
        word = re.sub(r"([^aeiouls])\1$", r"\1", stripped)
    return word.removesuffix("e") if len(word) > 3 else word


def extract_stems(names: Iterable[str]) -> set[str]:
    """Return the stems of all words in `names`, except stop words."""
    words = (word for name in names for word in re.findall(r"[^\W_]+", name.lower()))
    return {stem_word(word) for word in words if word not in _STOP_WORDS}


def has_any_stem(name: str, stems: Set[str]) -> bool:
    """Return whether the stem of any word in `name` is in `stems`."""
    return bool(stems) and not stems.isdisjoint(extract_stems([name]))
