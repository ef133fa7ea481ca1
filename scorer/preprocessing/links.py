"""Replaces URLs, e-mail addresses and encoded data with a placeholder."""

import re

# The reply and signature rules use the placeholder as evidence of an address. It is U+FFFC, OBJECT REPLACEMENT
# CHARACTER.
PLACEHOLDER = "\ufffc"

# The base64 pattern is slow, so it runs only where undeclared data could displace content from the tokenizer's limit.
_MIN_BASE64_TEXT_CHARS = 2000
_BASE64_PROBE_CHARS = 16_000

_URL = re.compile(
    r"""\b(?:(?:https?|ftps?)://|www\.(?=\w)|mailto:|cid:(?=\w++[.@]))[!#-;=?-\\^-~]*[\w/=#&%+~-]""", re.I | re.A
)
_ADDRESS = re.compile(r"(?<![\w.+%-])[\w.+%-]{1,64}+@(?:[\w-]{1,63}+\.){1,8}[a-z]{2,24}\b", re.I | re.A)
_BASE64 = re.compile(
    r"""data:[\w/+.-]{1,80}+;base64,[\w+/=]*+
      | (?<![\w+/])(?=[\w+/]{60})(?=[a-zA-Z+/]{0,59}\d)(?=[A-Z\d+/]{0,59}[a-z])
        [\w+/]++(?:\n[\w+/]{60,}+)*+(?:\n[\w+/]++=)?=*+""",
    re.A | re.X,
)
_PLACEHOLDER_RUN = re.compile(rf"{PLACEHOLDER}(?:[\s,;<>]{{1,4}}+{PLACEHOLDER})++")
_ENCLOSED_PLACEHOLDER = re.compile(rf" ?(?:<{PLACEHOLDER}>|\({PLACEHOLDER}\)|\[{PLACEHOLDER}\]|{PLACEHOLDER})")


def mask_links(text: str) -> str:
    """Return `text` with PLACEHOLDER for each run of URLs, e-mail addresses and base64 data."""
    lowercase_text = text.lower()
    if "://" in text or "www." in lowercase_text or "mailto:" in lowercase_text or "cid:" in lowercase_text:
        text = _URL.sub(PLACEHOLDER, text)
    if "@" in text:
        text = _ADDRESS.sub(PLACEHOLDER, text)
    if "base64" in text or (len(text) > _MIN_BASE64_TEXT_CHARS and _BASE64.search(text, 0, _BASE64_PROBE_CHARS)):
        text = _BASE64.sub(PLACEHOLDER, text)
    return _PLACEHOLDER_RUN.sub(PLACEHOLDER, text)


def remove_placeholders(text: str) -> str:
    return _ENCLOSED_PLACEHOLDER.sub("", text) if PLACEHOLDER in text else text
