"""Recognises the label names that mean "none of the siblings"."""

import re
from collections.abc import Set

_SEPARATORS = re.compile(r"[\W_]+")
_GENERIC_NOUN = (
    r"(?:topics?|issues?|problems?|questions?|requests?|[ei]nquir(?:y|ies)|quer(?:y|ies)|categor(?:y|ies)|reasons?"
    r"|items?|subjects?|matters?|stuff|things)"
)
_CATCH_ALL = r"(?:(?:all |any )?others?|misc|miscellaneous|miscellany)"
_FALLBACK_NAME = re.compile(
    rf"(?:(?:general|unknown) (?:and |or )?)?{_CATCH_ALL}"
    rf"(?: (?:and |or )?(?:{_CATCH_ALL}|general|unknown|unspecified|not listed))?"
    rf"(?: {_GENERIC_NOUN})?(?: (?:please )?specify)?"
    r"|(?:everything|anything|something|all) else|none(?: of (?:the above|these))?|no (?:topic|category)"
    r"|uncategori[sz]ed|unclassified|not (?:elsewhere|otherwise) (?:classified|specified)|catch ?all"
)
# These are catch-alls in some taxonomies only. Among moderation labels, an ordinary post is not `Off-topic`.
_VAGUE_NAME = re.compile(
    rf"general(?: {_GENERIC_NOUN})?|off ?topic|out of scope|unknown|unspecified|various|n a|not applicable"
)
_NEGATION = re.compile(r"(?:not|non)[ _-]+(?:about |related to )?(.+?)(?:[ _-]related)?", re.DOTALL)


def is_fallback_name(name: str, parent_name: str | None, sibling_names: Set[str]) -> bool:
    """Return whether `name` is a catch-all, such as `Other sports` under `Sports`, or negates its only sibling.

    `sibling_names` must be case-folded, and must include `name`.
    """
    # With more siblings, `Not interested` beside `Interested` is an ordinary label.
    if len(sibling_names) == 2 and parse_negated_name(name) in sibling_names:
        return True
    words = _normalize_name(name)
    variants = [words]
    if parent_words := _normalize_name(parent_name or ""):
        singular = parent_words.removesuffix("s")
        variants += [f" {words} ".replace(f" {form} ", " ", 1).strip() for form in (singular, f"{singular}s")]
    return any(map(_FALLBACK_NAME.fullmatch, variants))


def is_vague_name(name: str) -> bool:
    """Return whether `name` has no topic of its own, such as `General`, but is not a fallback by default."""
    return bool(_VAGUE_NAME.fullmatch(_normalize_name(name)))


def parse_negated_name(name: str) -> str | None:
    """Return the case-folded text that `name` negates, such as `billing` for `Not billing`, or None."""
    match = _NEGATION.fullmatch(name.casefold())
    return match[1] if match else None


def _normalize_name(name: str) -> str:
    return _SEPARATORS.sub(" ", name.casefold()).strip()
