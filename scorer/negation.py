"""Splits an English description into what a label covers and what it excludes.

An encoder ignores "not", so a description that says "Not refunds" would otherwise attract texts about refunds.
"""

import math
import re
from itertools import batched, islice
from typing import NamedTuple

from topicstream.schemas.limits import MAX_EXAMPLES
from topicstream.scorer.noun_phrases import is_modifier, is_noun_phrase_list

# These bound the work per marker, so that the time is linear in the length of a description.
_CONTEXT_CHARS = 60
_MAX_MARKERS_PER_CLAUSE = 4


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_TRIGGER = _compile_pattern(r"\b(?:not|never|nothing|excl\w*|except\w*|than|opposed|apart|but|use|see)\b|n['’]t")
_CLAUSE_BOUNDARY = _compile_pattern(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bexcl)[.!?]{1,3}(?:\s|$)|[;()\[\]\n–—]|\s--?\s")
_LABEL_REFERENCE = r"(?:this|the) (?:label|category|topic|tag|queue)"
_DO_NOT = r"(?:(?:do|does|should|must)(?: not|n['’]t)|never)"
_ABOUT = r"(?:for|about|related to|to do with)"
# The groups differ in the context that `_is_negation` requires.
_MARKER = _compile_pattern(
    r"(?<![\w-])(?:"
    r"(?P<preposition>excluding|excl\.|except(?:ing| for)?|with the exception of|other than|apart from|as opposed to"
    r"|not including|not to be confused with|(?:anything|everything) but)"
    rf"|(?P<verb>(?:(?:this|it|{_LABEL_REFERENCE}) )?(?:excludes|{_DO_NOT} (?:include|cover|apply to)s?"
    rf"|{_DO_NOT} (?:use|be used)(?: this| it| {_LABEL_REFERENCE})? for"
    rf"|(?:is )?(?:not|nothing) (?:meant |used )?{_ABOUT})"
    r"|(?:exclude|excluded|exclusions?|exceptions?|not included|not covered)(?=:))"
    r"|(?P<bare>(?:(?:this|it) is )?not)"
    r")(?::\s*|\s+|$)"
)
_CLAUSE_START = _compile_pattern(r"(?:^|[,:]|\bbut|\bthough)[\s*•-]*$")
_TRAILING_NEGATION = _compile_pattern(
    rf"\s(?:(?:is|are) (?:not (?:included|covered)|excluded)|{_DO_NOT} (?:belong|count|go))"
    rf"(?P<reference> here| (?:in|under|by|from|to) {_LABEL_REFERENCE})?\s*$"
)
_REDIRECTION = _compile_pattern(r"\s*for (.{1,200}?),? (?:please )?(?:use|see) \S")
_CROSS_REFERENCE = _compile_pattern(r"\s*(?:see|use|(?:those|these|they|that|which) (?:go|goes|belongs?|ha(?:ve|s)))\b")
# After these, a marker is part of a symptom: "someone other than me", "it works except on Safari".
_SYMPTOM_CONTEXT = _compile_pattern(
    r"(?:\b(?:some|any|no)(?:one|body|where)|\ban? \w+|\b(?:about|of|for|on|with|or|by|when|try))[\s/]*$"
    r"|\b(?:works?|worked|working|fine|arrived|received|got|loads|opens|shows|charged|sent|paid|can|was|were)\b"
)
# "Not only ...", "not for the first time", "not for sale"
_IDIOM = _compile_pattern(r"(?:the first time|sale|me|us|long|everyone|my|our)\b")
_LIST_END = _compile_pattern(
    r"(?:,\s*|\s)(?P<resumption>but (?!not\b)|including )"
    r"|,\s*(?=(?P<adjunct>at|in|on|with|from|during|that|who)\b)"
    r"|,\s*(?:which|those|these|they|see|use|such as|like|e\.g\.|i\.e\.|as|because|since)(?!\w)"
)
_ITEM_SEPARATOR = _compile_pattern(r",\s*(?:(?:and|or|nor) )?(?:not )?|\s(?:(?:or|nor|and/or) (?:not )?|and not )")
_ITEM_PREFIX = _compile_pattern(r"^(?:(?:for|about|when|if|where|a|an|the|any|those|ones) )+")
_DANGLING_WORDS = _compile_pattern(r"(?:\b(?:but|and|though)|[,:*•-])$")
_EMPTY_PHRASE = _compile_pattern(r"\W*+(?:(?:any|every)thing(?: else)?|all|etc|so on)?\W*")


class ParsedDescription(NamedTuple):
    positive_text: str
    exclusions: tuple[str, ...]


def parse_description(description: str) -> ParsedDescription:
    """Move each negated clause of `description` to `exclusions`. Without one, `positive_text` is `description`."""
    if not _TRIGGER.search(description):
        return ParsedDescription(description, ())
    parts = _CLAUSE_BOUNDARY.split(_join_list_lines(description))
    positive_clauses: list[str] = []
    exclusions: list[str] = []
    follows_negation = False
    for clause in filter(None, (" ".join(part.split()) for part in parts)):
        if follows_negation and _CROSS_REFERENCE.match(clause):
            continue
        positive_text, clause_exclusions = _parse_clause(clause, is_first=not (positive_clauses or exclusions))
        follows_negation = bool(clause_exclusions)
        exclusions += clause_exclusions
        if not _EMPTY_PHRASE.fullmatch(positive_text):
            positive_clauses.append(positive_text)
    if not exclusions:
        return ParsedDescription(description, ())
    # Each exclusion can cost a cross-encoder one forward pass, so a very long list is merged into groups.
    exclusions = list(dict.fromkeys(exclusions))
    groups = batched(exclusions, math.ceil(len(exclusions) / MAX_EXAMPLES))
    return ParsedDescription(". ".join(positive_clauses), tuple(map(", ".join, groups)))


def _join_list_lines(description: str) -> str:
    """Join each line that ends with a colon to the bulleted lines, or else the single line, below it."""
    lines: list[list[str]] = []
    is_in_list = False
    for line in map(str.strip, description.splitlines()):
        item = line.lstrip("-*• ")
        if is_in_list and item and (item != line or len(lines[-1]) == 1):
            lines[-1].append(item)
        else:
            lines.append([line])
            is_in_list = line.endswith(":")
    return "\n".join(f"{first} {', '.join(items)}" for first, *items in lines)


def _parse_clause(clause: str, *, is_first: bool) -> tuple[str, list[str]]:
    """Return the positive text and the exclusions of `clause`. `is_first` is true if it starts the description."""
    if not is_first and (match := _REDIRECTION.match(clause)):
        return "", _split_items(match[1])
    if (match := _TRAILING_NEGATION.search(clause)) and (match["reference"] or not is_first):
        subject = clause[: match.start()]
        if is_noun_phrase_list(items := _split_items(subject), allow_modifiers=True) and " but " not in subject:
            return "", items
    for marker in islice(_MARKER.finditer(clause), _MAX_MARKERS_PER_CLAUSE):
        list_end = _LIST_END.search(clause, marker.end())
        negated_text = clause[marker.end() : list_end.start() if list_end else None]
        if _is_negation(marker, negated_text, is_first=is_first) and (items := _split_items(negated_text)):
            before = clause[: marker.start()].strip()
            while match := _DANGLING_WORDS.search(before, max(0, len(before) - _CONTEXT_CHARS)):
                before = before[: match.start()].rstrip()
            resumes = list_end and (list_end["resumption"] or list_end["adjunct"])
            after = clause[list_end.end() :] if list_end and resumes else ""
            return ", ".join(filter(None, [before, after])), items
    return clause, []


def _is_negation(marker: re.Match[str], negated_text: str, *, is_first: bool) -> bool:
    """Return whether `marker`, which `negated_text` follows, limits the label instead of describing a symptom."""
    context = marker.string[max(0, marker.start() - _CONTEXT_CHARS) : marker.start()]
    starts_description = is_first and not context
    if _IDIOM.match(negated_text) or _SYMPTOM_CONTEXT.search(context):
        return False
    if marker["preposition"]:
        return not (starts_description and " from " in negated_text)  # "Excluding files from a backup"
    if not _CLAUSE_START.search(context):
        return False  # the verb has its own subject: "The invoice does not include VAT"
    if marker["verb"]:
        return True
    phrases = _attach_head_noun(_ITEM_SEPARATOR.split(negated_text))
    return is_noun_phrase_list(phrases, allow_modifiers=not starts_description)


def _split_items(text: str) -> list[str]:
    """Split the list `text` at commas and "or". A final "and" separates items only in a list that has commas."""
    items = _ITEM_SEPARATOR.split(text)
    if "," in text:
        items[-1:] = items[-1].split(" and ", 1)
    items = [_ITEM_PREFIX.sub("", item.strip(" \"'“”‘’*:.")) for item in items]
    return _attach_head_noun([item for item in items if not _EMPTY_PHRASE.fullmatch(item)])


def _attach_head_noun(items: list[str]) -> list[str]:
    """Complete each lone modifier with the last item's noun: `late`, `lost parcels` becomes `late parcels`, ..."""
    modifier, _, noun = items[-1].partition(" ") if items else ("", "", "")
    if not noun or " " in noun or not is_modifier(modifier.lower()):
        return items
    return [f"{item} {noun}" if " " not in item and is_modifier(item.lower()) else item for item in items]
