"""Detects texts and label names in a language that a model does not support."""

# ruff: noqa: SIM905

import io
import lzma
import math
import re
import threading
from functools import cache
from typing import Any

_SAMPLE_CHARS = 400
_WORD = re.compile(r"[^\s!-@\[-`{-\xbf\u2000-\u2bff\ufe00-\uffff\U0001f000-\U0001faff]+")  # Includes combining marks.
# Frequent in English and rare elsewhere.
_ENGLISH_STOPWORDS = frozenset(
    """the and you your with this that what how been from not can it does when why where which who would please should
    could they their there were about its his she our but than after said into any some these many much need get"""
    .split()
)  # fmt: skip
# The added words are also frequent in other languages, so they count only beside one of _ENGLISH_STOPWORDS.
_ALL_STOPWORDS = _ENGLISH_STOPWORDS.union("are as at be by for has have i is my of on or to we will".split())
_MAX_WORDS_PER_STOPWORD = 10
_MAX_CHARS_PER_CODE_SYMBOL = 20  # Source code has no language, and its identifiers look foreign.
# The identifier often assigns these languages to English names and jargon. Text that is really in one of them still
# scores higher for a related language than for English.
_IGNORED_LANGUAGES = frozenset("an br eo fo fy gd ht jv la lb lg ln mg oc om qu rw se sn st vo wa xh".split())
_LANGUAGE_ALIASES = {"nb": "no"}

# Minimum log-likelihood ratio of the best unsupported language to the best supported one, as a pair: the total, and
# the total divided by the square root of the sample's UTF-8 length.
_SENTENCE_THRESHOLDS = (18.0, 3.5)
_TITLE_THRESHOLDS = (45.0, 7.0)
_LABEL_THRESHOLDS = (10.0, 3.0)

# Common category names that are too short, or too similar to English words, for the identifier.
_CATEGORY_NAMES = {
    "de": "versand konto retoure retouren zahlung sonstiges reklamation anmeldung technik vertrag wetter politik",
    "es": "reembolso reembolsos pagos pedidos cuenta ventas soporte quejas otros deportes salud",
    "fr": "facturation facture factures remboursement remboursements paiement paiements commande commandes compte "
    "retours logiciel logiciels autre autres abonnement politique",
    "it": "ordini rimborsi resi consegna assistenza altro",
    "nl": "bezorging facturen levering klachten overig",
    "pt": "faturamento reembolso reembolsos pedidos suporte vendas outros esportes",
}

_load_lock = threading.Lock()


def is_readable(text: str, languages: frozenset[str]) -> bool:
    """Return False if the start of `text` is clearly in a language outside `languages` (ISO 639-1 codes)."""
    sample = text[:_SAMPLE_CHARS]
    if "en" in languages and _has_english_stopwords(sample):
        return True
    if sum(map(sample.count, "{}=;")) * _MAX_CHARS_PER_CODE_SYMBOL > len(sample):
        return True
    words = _WORD.findall(sample)
    ratios = _compute_likelihood_ratios(words, languages)
    if not _is_above(ratios, _SENTENCE_THRESHOLDS):
        return True
    if _is_above(ratios, _TITLE_THRESHOLDS):
        return False
    # Names and brands look foreign in any language, so weak evidence must hold without the capitalised words too.
    is_sentence_case = len(words) > 1 and words[1].islower()
    common_words = [
        word for index, word in enumerate(words) if word == word.lower() or (index == 0 and is_sentence_case)
    ]
    return not _is_above(_compute_likelihood_ratios(common_words, languages), _SENTENCE_THRESHOLDS)


def is_foreign_label(name: str, languages: frozenset[str]) -> bool:
    """Return True if the label `name` is probably in a language outside `languages`. Use it only for warnings."""
    words = [word for word in _WORD.findall(name[:_SAMPLE_CHARS]) if not (word.isascii() and word.isupper())]
    for word in words:
        if codes := {code for code, names in _CATEGORY_NAMES.items() if word.lower() in names.split()}:
            return codes.isdisjoint(languages)
    return _is_above(_compute_likelihood_ratios(words, languages), _LABEL_THRESHOLDS)


def _has_english_stopwords(sample: str) -> bool:
    tokens = sample.lower().split()
    if _ENGLISH_STOPWORDS.isdisjoint(tokens):
        return False
    return sum(map(_ALL_STOPWORDS.__contains__, tokens)) * _MAX_WORDS_PER_STOPWORD >= len(tokens)


def _is_above(ratios: tuple[float, float], thresholds: tuple[float, float]) -> bool:
    return ratios[0] >= thresholds[0] and ratios[1] >= thresholds[1]


def _compute_likelihood_ratios(words: list[str], languages: frozenset[str]) -> tuple[float, float]:
    """Return the total and the length-normalised evidence that `words` are in a language outside `languages`."""
    if not words:
        return 0.0, 0.0
    sample = f" {' '.join(words).lower()} "
    with _load_lock:
        identifier = _load_identifier()
    supported = _resolve_aliases(languages)
    ranking = identifier.rank(sample)
    supported_score = next((score for code, score in ranking if code in supported), math.inf)
    other_score = next(
        (
            score
            for code, score in ranking
            if code not in supported and len(code) == 2 and code not in _IGNORED_LANGUAGES
        ),
        -math.inf,
    )
    ratio = other_score - supported_score
    return ratio, ratio / math.sqrt(len(sample.encode(errors="replace")))


@cache
def _resolve_aliases(languages: frozenset[str]) -> frozenset[str]:
    return frozenset(_LANGUAGE_ALIASES.get(code, code) for code in languages)


@cache
def _load_identifier() -> Any:
    """Load a private identifier, which the host program's py3langid settings do not affect.

    `LanguageIdentifier.from_model_file` writes a temporary file, which fails on a read-only file system.
    """
    import numpy as np
    from py3langid.langid import MODEL_DIR, MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    with lzma.open(MODEL_DIR / MODEL_FILE) as file, np.load(io.BytesIO(file.read())) as model:
        return LanguageIdentifier(
            model["ptc"],
            model["pc"],
            model["classes"].tolist(),
            memoryview(model["nextmove"]),
            model["out_feat"].tolist(),
            tk_row=memoryview(model["nextmove_row"]),
        )
