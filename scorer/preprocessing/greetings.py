"""Removes the greeting and the pleasantries at the start and the end of a message."""

import re

from topicstream.scorer.preprocessing.content import has_content

_MAX_PLEASANTRIES = 4
_MAX_SENTENCE_CHARS = 160
_SALUTATION = r"""(?ix:hi|hiya|hello|hey|dear|greetings|good\ (?:morning|afternoon|evening|day)
    |(?:morning|afternoon|evening)(?=,|\ (?:all|team)\b)|to\ whom\ it\ may\ concern)"""
_GROUP = r"""(?ix:(?:\w++\ )?(?:team|support|desk)|customer\ (?:service|care)s?|all|there|everyone|everybody|folks|guys
    |again|both|colleagues|sirs?(?:(?:\ or\ |\ ?/\ ?)madam)?|madam)"""
_NAMES = r"[A-ZÀ-ÖØ-Þ][\w'’.-]{0,24}+(?: (?:and )?[A-ZÀ-ÖØ-Þ][\w'’.-]{0,24}+){0,2}"
# A name is accepted only before a line end or a typical first word, which protects titles such as "Hello Kitty, 12 in".
_GREETING = re.compile(
    rf"{_SALUTATION}(?:"
    rf"(?:,? {_GROUP})?(?: ?[,.!:]++(?=\s|$)| [-–—] | *+$)"
    rf"|,? {_NAMES}(?:[,!:] *+$|[,!] (?=(?i:i|my|we|our|can|could|please|how|why|when|where|hope|thanks)\b))"
    r"|(?<!ello) [A-Z][a-z]++ *+$"
    r")\s*+",
    re.M,
)
_PLEASANTRY_START = re.compile(
    r"""(?:(?:i|we)(?:\ am|\ would|['’][md])?\ |many\ |any\ help\ |please\ )?
        (?:hope|hoping|trust|thanks|thank\ you|look(?:ing)?\ forward|appreciate|would\ be|is\ (?:much\ )?appreciated
          |sorry|apologies|have\ a|how\ are\ you|happy\ \w+day|let\ me\ know|much\ appreciated)\b""",
    re.I | re.X,
)
_SENTENCE_END = re.compile(r"[.!?]++\s++|\n\s*+(?![a-z])")


def is_opening(text: str) -> bool:
    """Return True if `text` may start with a greeting or a pleasantry."""
    return bool(_GREETING.match(text) or _PLEASANTRY_START.match(text))


def remove_greetings(text: str) -> str:
    """Return `text`, which must have no surrounding whitespace, without its greeting and pleasantries."""
    for _ in range(_MAX_PLEASANTRIES):
        if greeting := _GREETING.match(text):
            text = text[greeting.end() :]
        elif (end := _SENTENCE_END.search(text, 0, _MAX_SENTENCE_CHARS)) and _is_pleasantry(text[: end.end()]):
            text = text[end.end() :]
        else:
            break
    # A subject line can precede the greeting.
    subject, _, body = text.partition("\n")
    if greeting := _GREETING.match(body := body.lstrip()):
        text = f"{subject}\n{body[greeting.end() :]}".rstrip()
    for _ in range(_MAX_PLEASANTRIES):
        ends = list(_SENTENCE_END.finditer(text, max(len(text) - _MAX_SENTENCE_CHARS, 0)))
        if not ends or not _is_pleasantry(text[ends[-1].end() :]):
            break
        text = text[: ends[-1].end()].rstrip()
    return text


def _is_pleasantry(sentence: str) -> bool:
    return bool(_PLEASANTRY_START.match(sentence)) and not has_content(sentence)
