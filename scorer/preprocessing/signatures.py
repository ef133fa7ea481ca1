"""Removes sign-offs and signature blocks."""

import re

from topicstream.scorer.preprocessing.links import PLACEHOLDER

_MAX_LINE_CHARS = 160
_MAX_SIGNATURE_LINES = 12
_NAME = r"[A-ZÀ-ÖØ-Þ][\w'’.-]{0,24}+(?: (?:van |von |de |der |al-)*+[A-ZÀ-ÖØ-Þ][\w'’.-]{0,24}+){0,3}"
_CLOSING = r"""(?ix:
    (?:with\ )?(?:(?:very|many|my)\ )?(?:thanks\ (?:and|&)\ )?
    (?:(?:(?:kind|kindest|best|warm|warmest)\ )?(?:regards|rgds|wishes)|thanks|thank\ you|thx|gratitude|appreciation)
    (?:\ (?:again|in\ advance|a\ lot|so\ much|very\ much|kindly))*+
  | (?:yours\ )?(?:sincerely|faithfully|truly|respectfully)(?:\ yours)?|yours|cordially|warmly|gratefully|cheers
  | (?:all\ the\ )?(?:very\ )?best|take\ care|(?:talk|speak)\ soon|br|kr|ta|tia
  | (?:mit\ freundlichen|viele|beste|liebe)\ grü(?:ß|ss)en?|cordialement|(?:un\ )?saludos?|atentamente
  | atenciosamente|cordiali\ saluti|met\ vriendelijke\ groet(?:en)?)"""
_SIGN_OFF = re.compile(rf"{_CLOSING}(?:[,.!]*+|[,!] ?[-–—]? ?(?P<name>{_NAME}))|--")
_INLINE_SIGN_OFF = re.compile(rf"(?<=[.?!]) ++{_CLOSING}(?:[.!]*+|,(?: {_NAME})?)$")
_FINAL_NAME = re.compile(r"(?<=[.?!]) *+\n(?:\s*\n|\s*+[–—~] ?|\n++- ?)[A-Z][a-z]++(?: [A-Z][a-z]++)?$")
_NAME_LINE = re.compile(rf"(?:[-–—~] ?)?{_NAME}(?:(?: ?[,|(/–—<\t{PLACEHOLDER}-]|  ).*)?")
_CONTACT = re.compile(
    rf"{PLACEHOLDER}|\+\d[\d ()./-]{{7}}|\(\d{{3}}\) ?\d{{3}}|\b(?i:tel|phone|mobile|fax|[tmp])[.:]+ ?[\d(]"
)
_PROMOTION = re.compile(
    r"""\bwe(?:['’]re|\ are)\ hiring|\b(?:follow|find|like|visit|join|rate|review)\ us\b|\bconnect\ with\ (?:me|us)
      |^(?:book|schedule)\ (?:a\ \w++|time)\ with\ me|^(?:my\ )?(?:working|office)\ (?:hours|days)
      |^(?:my\ )?pronouns""",
    re.I | re.X,
)
_MESSAGE = re.compile(
    r"""\?|n['’]t\b|\bI\b(?!\.)|\b(?i:p\.?p?\.?s\b|my\b|me\b|also\b|btw\b|please\b|not\b|never\b|still\b|cannot\b
      |edit:|update:|broken|wrong|missing|traceback)|\b(?:is|was|has|have|[a-z]{3,}ed)\b
      |(?i:error|exception)\b|[{}]|\w\(""",
    re.X,
)
_LOWERCASE_WORD = re.compile(r"(?<![\w'’./-])(?!(?:of|and|the|for|at|in|on|to)\b)[a-z]{2,}")


def is_sign_off(line: str) -> bool:
    return len(line) < _MAX_LINE_CHARS and _SIGN_OFF.fullmatch(line.strip()) is not None


def remove_signatures(text: str, is_email: bool) -> str:
    """Return `text` without sign-offs and signatures. Postscripts and other messages after them are retained.

    If `is_email` is true, a name alone on the last line is a signature too.
    """
    lines = text.split("\n")
    retained_lines: list[str] = []
    previous_line = ""  # The last retained line that is not blank.
    index = 0
    while index < len(lines):
        line = lines[index].strip()
        end = index
        if line and len(line) < _MAX_LINE_CHARS and not previous_line.endswith(":"):
            if sign_off := _SIGN_OFF.fullmatch(line):
                end = _skip_signed_block(lines, index, bool(sign_off["name"]), has_body=bool(previous_line))
            elif previous_line and (not lines[index - 1].strip() or previous_line.endswith((".", "?", "!"))):
                end = _skip_contact_block(lines, index)
        if end == index:
            retained_lines.append(lines[index])
            previous_line = line or previous_line
        index = max(end, index + 1)
    body = "\n".join(retained_lines).rstrip()
    tail_start = max(len(body) - 80, 0)
    ending = _INLINE_SIGN_OFF.search(body, tail_start)
    if not ending and is_email and len(retained_lines) == len(lines):
        ending = _FINAL_NAME.search(body, tail_start)
    return body[: ending.start()] if ending else body


def _skip_signed_block(lines: list[str], start: int, has_name: bool, has_body: bool) -> int:
    """Return the index after the sign-off at `start` and its signature, or `start` if that line is content."""
    sign_off = lines[start].strip()
    following = next((line.strip() for line in lines[start + 1 : start + 4] if line.strip()), "")
    is_signed = has_name or bool(_NAME_LINE.fullmatch(following[:_MAX_LINE_CHARS]))
    is_signed = is_signed or (has_body and (lines[start].startswith("-- ") or following.isalpha()))
    is_signed = is_signed or following.startswith(PLACEHOLDER)
    if following and not is_signed and has_body and sign_off.lower() in ("--", "best", "yours"):
        return start
    if not has_body and not sign_off.endswith(",") and "regards" not in sign_off.lower():
        # The first line of "Best\nWireless Headphones" is content, and so is the text after a leading delimiter.
        return start + (sign_off == "--")
    return _skip_signature_lines(lines, start + 1) if is_signed else start + 1


def _skip_signature_lines(lines: list[str], start: int) -> int:
    """Return the index of the first line from `start` that reads as a message, not as part of a signature."""
    line_count, name = 0, ""
    is_first_paragraph = True
    for index in range(start, len(lines)):
        line = lines[index].strip()
        if not line:
            is_first_paragraph = is_first_paragraph and not line_count
            continue
        line_count += 1
        if line_count > _MAX_SIGNATURE_LINES or len(line) > _MAX_LINE_CHARS:
            return index
        if line_count == 1:
            name = line
        elif line.startswith(name):  # A typed first name can precede the full signature.
            is_first_paragraph = True
        if _PROMOTION.search(line):
            continue
        max_lowercase_words = 4 if _CONTACT.search(line) or (is_first_paragraph and not line.endswith(".")) else 0
        if _MESSAGE.search(line) or len(_LOWERCASE_WORD.findall(line)) > max_lowercase_words:
            return index
    return len(lines)


def _skip_contact_block(lines: list[str], start: int) -> int:
    """Return the end of a final block at `start` with a name and contact details, or `start` if there is none."""
    if len(lines) - start > 2 * _MAX_SIGNATURE_LINES or not _NAME_LINE.fullmatch(lines[start].strip()):
        return start
    # Two lines can be a product name and its link.
    if sum(1 for line in lines[start:] if line.strip()) < 3 or not any(map(_CONTACT.search, lines[start + 1 :])):
        return start
    return len(lines) if _skip_signature_lines(lines, start) == len(lines) else start
