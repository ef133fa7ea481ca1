"""Reduces a text to what its writer wrote."""

import re

from topicstream.scorer.preprocessing.content import has_content
from topicstream.scorer.preprocessing.footers import remove_footers, starts_with_footer
from topicstream.scorer.preprocessing.greetings import is_opening, remove_greetings
from topicstream.scorer.preprocessing.links import mask_links, remove_placeholders
from topicstream.scorer.preprocessing.markup import strip_markup
from topicstream.scorer.preprocessing.replies import split_reply, strip_subject_prefixes
from topicstream.scorer.preprocessing.signatures import remove_signatures

# The number of characters of one message that the line rules read, after markup, links and quoted lines are removed.
# It is well above the tokenizer's limit, so a text that is cut here is still flagged as truncated.
MAX_MESSAGE_CHARS = 50_000
_MAX_QUOTE_DEPTH = 4
_MAX_HEADLINE_CHARS = 130
_MAX_COMMENT_CHARS = 120

_INVISIBLE_CHARS = re.compile("[\u00ad\u034f\u200b\ufeff]|\u200c(?!\\w)")  # Newsletters pad their preview with these.
_WHITESPACE_RUN = re.compile(r"\s{40,}+")
_BLANK_LINES = re.compile(r"\n(?:[ \t]*+\n){2,}+")
_RULE_AT_END = re.compile(r"\n[-_=*\s]{3,}+\Z")
# "Thanks," is a sign-off, which a mail program can add to a forward that has no comment.
_ACKNOWLEDGEMENT = re.compile(
    r"\b(?:thank(?:s| you)\b(?!,? ?\n++[A-Z]|,\s*+$)|ok(?:ay)?\b|(?:re)?solved|sorted|close\b|out of (?:the )?office)",
    re.I,
)
_REFERENCE_TO_QUOTE = re.compile(r"\b(?:fyi|below|inline|forward(?:ing|ed)|see|any (?:update|news))\b|\?", re.I)


def clean_text(text: str) -> str:
    """Return `text` without markup, quoted replies, greetings, signatures, disclaimers and links.

    The result is `text` itself if it has none of them, and can be empty. The cost is linear in the length of `text`.
    """
    if _is_plain_line(text):
        return text
    source = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    visible_text = strip_markup(source)
    if not visible_text.isascii():
        visible_text = _INVISIBLE_CHARS.sub("", visible_text).replace("\xa0", " ")
    visible_text = mask_links(visible_text)
    if len(visible_text) > MAX_MESSAGE_CHARS:
        visible_text = _WHITESPACE_RUN.sub(lambda run: "\n\n" if "\n" in run[0] else " ", visible_text)
    message = _extract_message(visible_text, _MAX_QUOTE_DEPTH)
    if message == source[:MAX_MESSAGE_CHARS].replace("\xa0", " ").strip():
        return text
    return _BLANK_LINES.sub("\n\n", message)


def _is_plain_line(text: str) -> bool:
    """Return True if `text` is one short line to which no rule applies. Substring tests are faster than a pattern."""
    return not (
        len(text) > _MAX_HEADLINE_CHARS
        or not text.isprintable()
        or "<" in text
        or "@" in text
        or "www." in text
        or ". " in text
        or "? " in text
        or "! " in text
        or ("&" in text and (";" in text or "&nbsp" in text))
        or (":" in text and ("/" in text or "mailto:" in text))
        or is_opening(text)
        or starts_with_footer(text)
    )


def _extract_message(text: str, remaining_depth: int) -> str:
    """Return the writer's part of `text`, and the quoted message if the writer forwarded it or added no content."""
    reply = split_reply(text, MAX_MESSAGE_CHARS)
    own_text = _remove_boilerplate(reply.own_text, is_reply=bool(reply.quoted_text))
    if not (reply.quoted_text or reply.quoted_subject) or not remaining_depth:
        return own_text
    has_own_content = has_content(own_text)
    refers_to_quote = len(own_text) < _MAX_COMMENT_CHARS and _REFERENCE_TO_QUOTE.search(own_text)
    if has_own_content:
        includes_quote = reply.is_forward or bool(refers_to_quote and refers_to_quote[0].lower() in ("fyi", "below"))
    else:
        includes_quote = reply.is_forward or bool(refers_to_quote) or not _ACKNOWLEDGEMENT.search(reply.own_text)
    if not includes_quote:
        return own_text
    subject = remove_placeholders(strip_subject_prefixes(reply.quoted_subject))
    parts = [
        own_text if has_own_content else "",
        subject if has_content(subject) else "",
        _extract_message(reply.quoted_text, remaining_depth - 1),
    ]
    return "\n\n".join(filter(None, parts)) or own_text


def _remove_boilerplate(text: str, is_reply: bool) -> str:
    body = remove_footers(text).strip()
    body = remove_signatures(body, is_email=is_reply or is_opening(body))
    if is_reply or body != text.strip():
        rule = _RULE_AT_END.search(body, max(len(body) - 200, 0))
        body = body[: rule.start()] if rule else body
    return remove_greetings(remove_placeholders(body).strip())
