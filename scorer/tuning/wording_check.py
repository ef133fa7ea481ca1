"""Diagnostics for names and descriptions that a model does not read as their author intends."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from topicstream.schemas.fallback_names import is_vague_name, parse_negated_name
from topicstream.schemas.taxonomy import Label, Taxonomy
from topicstream.scorer.label_text import build_label_texts
from topicstream.scorer.models.base import Model
from topicstream.scorer.negation import parse_description
from topicstream.scorer.preprocessing.language import is_foreign_label
from topicstream.scorer.tuning.findings import Finding, format_label_paths

_ACRONYM_NAME = re.compile(
    r"((?=\d*[A-Z])[A-Z\d]{2,5}|[A-Z][&/][A-Z])s?(?i: (?:requests?|issues?|questions?|problems?|quer(?:y|ies)))?"
)
_UNAMBIGUOUS_ACRONYMS = frozenset(["AI", "EU", "TV", "UK"])
# These are topics in their own right, although they look like negations.
_ESTABLISHED_TERM = re.compile(r"non\W(?:fiction|profit|prescription|alcoholic|dairy)", re.IGNORECASE)


def check_wording(taxonomy: Taxonomy, is_word: Callable[[str], bool]) -> Iterator[Finding]:
    """Yield findings about the fallback names, negations and acronyms in `taxonomy`."""
    paths = format_label_paths(taxonomy)
    parent_ids = {label.parent for label in taxonomy.labels}
    sibling_keys = {(label.parent, label.name.casefold()) for label in taxonomy.labels}
    # In a taxonomy that is written in capitals, a five-letter name such as LOGIN is probably a word.
    max_acronym_length = 4 if all(label.name.isupper() for label in taxonomy.labels) else 5
    for label in taxonomy.labels:
        path = paths[label.id]
        if label.id in taxonomy.fallback_ids:
            if label.fallback is None:
                yield Finding(
                    "fallback_name",
                    [label.id],
                    f"{path} is read as a fallback: it is the topic when none of its siblings is. "
                    "Set fallback to true to confirm that, or to false to score it like any other label.",
                )
            continue
        negates_sibling = (label.parent, parse_negated_name(label.name)) in sibling_keys
        if (negates_sibling and not _ESTABLISHED_TERM.match(label.name)) or parse_description(label.name).exclusions:
            yield Finding(
                "negated_name",
                [label.id],
                f"The model ignores the negation in {path}, so the label attracts the texts that it should reject. "
                "Name what it covers and use exclude, or set fallback to true.",
            )
        positive_text, exclusions = parse_description(label.description or "")
        if exclusions:
            remainder = f"the description {positive_text!r}" if positive_text else "no description"
            yield Finding(
                "negated_description",
                [label.id],
                f"The description of {path} has a negation. It is read as {remainder}, with exclude set to "
                f"{list(exclusions)}. Write those fields to confirm that, or reword the description.",
            )
        if positive_text.strip() or label.keywords or label.examples:
            continue
        if label.fallback is None and label.id not in parent_ids and is_vague_name(label.name):
            yield Finding(
                "vague_name",
                [label.id],
                f"{path} names no topic. Add a description, or set fallback to true if it means none of its siblings.",
            )
        elif _is_opaque_acronym(label, is_word, max_acronym_length):
            yield Finding(
                "opaque_acronym",
                [label.id],
                f"The model may not know the acronym in {path}. Spell it out in the name, description or keywords.",
            )


def check_languages(taxonomy: Taxonomy, model: Model[Any], is_word: Callable[[str], bool]) -> Iterator[Finding]:
    """Yield a finding for each label with no name, description or keywords in a language that `model` supports."""
    paths, languages = format_label_paths(taxonomy), model.languages
    label_texts = build_label_texts(taxonomy, is_word)
    details = [" ".join([text.description, *text.keywords]).strip() for text in label_texts]
    tokenized_texts = model.tokenize_texts(
        [f"{text.name} {detail}" for text, detail in zip(label_texts, details, strict=True)]
    )
    advice = f"one of its languages ({', '.join(sorted(languages))})" if languages else "a language that it supports"
    for label, detail, tokenized_text in zip(taxonomy.labels, details, tokenized_texts, strict=True):
        is_foreign = languages and all(is_foreign_label(text, languages) for text in (label.name, detail) if text)
        if (is_foreign or tokenized_text.unreadable) and label.id not in taxonomy.fallback_ids:
            message = f"The model may not be able to read {paths[label.id]}. Add a description in {advice}."
            yield Finding("unreadable", [label.id], message)


def _is_opaque_acronym(label: Label, is_word: Callable[[str], bool], max_length: int) -> bool:
    """Return whether the name of `label` is an acronym that is not in the vocabulary, or that has only two letters."""
    match = _ACRONYM_NAME.fullmatch(label.name.replace(".", ""))
    if not match or len(acronym := match[1]) > max_length or acronym in _UNAMBIGUOUS_ACRONYMS:
        return False
    return len(acronym) == 2 or not is_word(acronym.lower())
