"""Separates what a writer added to an e-mail from the messages that it quotes or forwards."""

import re
from dataclasses import dataclass

from topicstream.scorer.preprocessing.links import PLACEHOLDER
from topicstream.scorer.preprocessing.signatures import is_sign_off

_MAX_ATTRIBUTION_CHARS = 300
_QUOTED_RUN = re.compile(r"^((?:[ \t]{0,3}>[^\n]*+(?:\n|\Z))++)", re.M)
_QUOTE_PREFIX = re.compile(r"^[ \t]{0,3}> ?", re.M)
_ATTRIBUTION_VERB = re.compile(
    r"(?:\b(?:wrote|writes|said|says|a écrit|escribió|escreveu|ha scritto)|\b(?:schrieb|schreef|skrev) .{1,120}) ?:$"
)
_ATTRIBUTION_START = re.compile(r"(?:On|In article|Am|Le|El|Em|Il|Op|Den) ")
_INLINE_ATTRIBUTION_END = re.compile(rf"({PLACEHOLDER}> wrote:) ++(?=\w)")  # Yahoo Mail omits the line break.
_TIME_OR_ADDRESS = re.compile(rf"\d:\d\d|{PLACEHOLDER}")
_SEPARATOR = re.compile(
    r"""[-_=> ]*+(?:(?P<forward>(?:begin|start\ of)?\ ?forwarded\ (?:message|e?-?mail)(?:\ from\ .{1,100})?
        |weitergeleitete\ nachricht|message\ transféré|mensaje\ reenviado)
      |(?:original|previous)\ (?:message|e?-?mail)|ursprüngliche\ nachricht|message\ d'origine|mensaje\ original
      |\#*+-?\ ?(?:please\ )?(?:reply|type\ your\ (?:reply|response)|write)\ above\ this\ line\.?)[-_=:\# ]*+""",
    re.I | re.X,
)
_HEADER = re.compile(
    r"""[> *]*+(?:(?P<sender>from|von|de|van|da)|(?P<subject>subject|betreff|objet|asunto|onderwerp|oggetto)
      |(?P<date>sent|date|gesendet|datum|envoyé|enviado(?:\ el)?|fecha|verzonden|inviato)
      |(?P<recipient>to|an|à|para|aan|a)|b?cc|reply-to|importance|attachments)\ ?:\**+(?P<value>.*)""",
    re.I | re.X,
)
_FORWARD_PREFIX = re.compile(r"fwd?:", re.I)
_SUBJECT_PREFIX = re.compile(r"\s*+(?:(?:re|fwd?|aw|wg):\s*+)*+", re.I)


@dataclass(frozen=True, slots=True)
class Reply:
    own_text: str
    quoted_text: str = ""  # With one level of ">" removed. It can contain older replies.
    quoted_subject: str = ""
    is_forward: bool = False


def split_reply(text: str, max_chars: int) -> Reply:
    """Split `text`, reading at most `max_chars` characters outside its quoted lines."""
    if PLACEHOLDER in text:
        text = _INLINE_ATTRIBUTION_END.sub("\\1\n", text, count=1)
    own_lines: list[str] = []
    quoted_runs: list[str] = []
    blocks = _QUOTED_RUN.split(text, maxsplit=max_chars // 100) if ">" in text else [text]
    has_attribution, is_forward = False, bool(_FORWARD_PREFIX.match(text))
    remaining_chars = max_chars
    for block_index in range(0, len(blocks), 2):
        lines = blocks[block_index][:remaining_chars].split("\n")
        remaining_chars -= len(blocks[block_index])
        has_quoted_run = remaining_chars > 0 and block_index + 1 < len(blocks)
        if history := _find_history(lines, has_quoted_run):
            start, end, subject, has_forward_marker = history
            remainder = "\n".join(lines[end:]) + ("".join(blocks[block_index + 1 :]) if has_quoted_run else "")
            own_text = "\n".join(own_lines + lines[:start])
            # A message is pasted, not replied to, if it directly follows a subject line or an introduction.
            is_pasted = own_text.rstrip()[-1:] == ":" or ("\n" not in own_text and own_text[-1:].isalnum())
            return Reply(own_text, remainder, subject, is_forward or has_forward_marker or is_pasted)
        if not has_quoted_run:
            own_lines += lines
            break
        quoted_run = blocks[block_index + 1]
        first_line = quoted_run[:_MAX_ATTRIBUTION_CHARS].partition("\n")[0].rstrip()
        separator = _SEPARATOR.fullmatch(first_line)
        is_forward = is_forward or bool(separator and separator["forward"])
        attribution_start = _find_attribution(lines)
        has_attribution = has_attribution or attribution_start is not None or bool(separator)
        has_attribution = has_attribution or _is_attribution(first_line.lstrip("> "))
        own_lines += lines[:attribution_start]
        if not has_attribution and _is_quotation(own_lines, quoted_run, blocks[block_index + 2]):
            own_lines[-1:] = quoted_run[:remaining_chars].removesuffix("\n").split("\n")
            remaining_chars = max(remaining_chars - len(quoted_run), 0)
        else:
            quoted_runs.append(quoted_run[:max_chars])
    quoted_text = _QUOTE_PREFIX.sub("", "\n".join(quoted_runs)[:max_chars]) if quoted_runs else ""
    return Reply("\n".join(own_lines), quoted_text, is_forward=is_forward)


def _find_history(lines: list[str], has_quoted_run: bool) -> tuple[int, int, str, bool] | None:
    """Find the introduction of an earlier message that has no ">" prefixes, and so extends to the end of the text.

    Return its start and end indices in `lines`, the message's subject, and whether it is marked as forwarded.
    """
    for index, line in enumerate(lines):
        if not 4 < len(line) < _MAX_ATTRIBUTION_CHARS:
            continue
        line = line.strip()
        if separator := _SEPARATOR.fullmatch(line):
            end, headers = _read_headers(lines, index + 1)
            if not has_quoted_run or separator["forward"] or any(map(str.strip, lines[end:])):
                return index, end, headers.get("subject", ""), bool(separator["forward"])
        elif ":" not in line:
            continue
        elif (header := _HEADER.match(line)) and header["sender"]:
            end, headers = _read_headers(lines, index)
            # A travel request also has "From", "To" and "Date" lines, but no subject and no address.
            if "date" in headers and ("subject" in headers or PLACEHOLDER in line):
                subject = headers.get("subject", "").strip()
                return index, end, subject, "recipient" not in headers or bool(_FORWARD_PREFIX.match(subject))
        elif _ATTRIBUTION_VERB.search(line):
            start = index - (not _ATTRIBUTION_START.match(line) and index > 0)
            attribution = " ".join(lines[start : index + 1]).strip()
            is_dated = _ATTRIBUTION_START.match(attribution) and _TIME_OR_ADDRESS.search(attribution)
            next_line = next(filter(str.strip, lines[index + 1 : index + 5]), "")
            # With another prefix, such as "|" or indentation, the writer's reply can follow the quoted lines.
            is_unprefixed = next_line[:1].isalnum() and ">" not in next_line[:12]
            if is_dated and is_unprefixed and not attribution.startswith("In article"):
                return start, index + 1, "", False
    return None


def _read_headers(lines: list[str], start: int) -> tuple[int, dict[str, str]]:
    """Return the index after the header block at `start`, and its sender, recipient, date and subject."""
    headers: dict[str, str] = {}
    end = start
    for index, line in enumerate(lines[start : start + 16], start):
        if header := _HEADER.match(line):
            headers |= {name: header["value"] for name in ("sender", "recipient", "date", "subject") if header[name]}
            end = index + 1
        elif line.strip() and (PLACEHOLDER not in line or "subject" in headers):  # Address lists wrap.
            break
    return end, headers


def strip_subject_prefixes(subject: str) -> str:
    return _SUBJECT_PREFIX.sub("", subject, count=1).strip()


def _find_attribution(lines: list[str]) -> int | None:
    """Return the index at which a trailing "On ... wrote:" or a separator starts in `lines`. It can span two lines."""
    last = next((index for index in range(len(lines) - 1, -1, -1) if lines[index].strip()), None)
    if last is None or len(lines[last]) > _MAX_ATTRIBUTION_CHARS:
        return None
    line = lines[last].strip()
    is_wrapped = last > 0 and not _ATTRIBUTION_START.match(line) and any(map(str.isdigit, lines[last - 1][:60]))
    if is_wrapped and _ATTRIBUTION_START.match(lines[last - 1]) and _ATTRIBUTION_VERB.search(line):
        return last - 1
    return last if _is_attribution(line) or _SEPARATOR.fullmatch(line) else None


def _is_attribution(line: str) -> bool:
    if _ATTRIBUTION_VERB.search(line):
        return bool(_TIME_OR_ADDRESS.search(line) or _ATTRIBUTION_START.match(line))
    return line.endswith(f"{PLACEHOLDER}>:")


def _is_quotation(preceding_lines: list[str], quoted_run: str, following_text: str) -> bool:
    """Return True if `quoted_run`, which has no attribution, is the writer's own quotation, code or error message."""
    previous_line = next((line.strip() for line in reversed(preceding_lines[-4:]) if line.strip()), "")
    next_line = following_text[:_MAX_ATTRIBUTION_CHARS].lstrip().partition("\n")[0]
    if quoted_run.lstrip().startswith((">>> ", '> "', "> “", ">=")) or previous_line.endswith((":", "```")):
        return True
    is_between_paragraphs = bool(previous_line and next_line) and not previous_line.endswith(",")
    return is_between_paragraphs and not is_sign_off(next_line)
