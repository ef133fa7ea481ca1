"""The normalised text of each label, which is what the models encode."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from topicstream.schemas.taxonomy import Label, Taxonomy
from topicstream.scorer.negation import parse_description

_ASCII_WORD = re.compile(r"[A-Za-z]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[A-Za-z][a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_CONJUNCTION_SYMBOLS = re.compile(r"\s*[&/]+\s*")
_GENERIC_PREFIXES = ("other ", "general ", "misc")
_MAX_PHRASE_WORDS = 4  # a longer exclusion is an example text


def normalize_label_name(name: str, is_word: Callable[[str], bool]) -> str:
    """Apply NFKC, split CamelCase and `_`, replace `&` and `/` with "and", and convert `name` to lower case.

    `Food_&_DrinkIdeas` becomes `food and drink ideas`. A CamelCase word is not split if `is_word` accepts its
    lower-case form, as with `YouTube`.
    """

    def split_camel_case(match: re.Match[str]) -> str:
        return match[0] if is_word(match[0].lower()) else _CAMEL_CASE_BOUNDARY.sub(" ", match[0])

    name = unicodedata.normalize("NFKC", name)
    separated = _ASCII_WORD.sub(split_camel_case, name).replace("_", " ")
    return " ".join(_CONJUNCTION_SYMBOLS.sub(" and ", separated).lower().split()) or name


@dataclass(frozen=True)
class LabelText:
    """A label's text fields."""

    name: str
    ancestors: tuple[str, ...] = ()  # names, from the parent to the root
    description: str = ""  # without its negated clauses
    keywords: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    excluded_phrases: tuple[str, ...] = ()  # normalised like names
    excluded_examples: tuple[str, ...] = ()
    original_description: str = ""  # with its negated clauses

    @property
    def needs_parent_context(self) -> bool:
        """Whether the label has a parent and an ambiguous name: one word (`air`) or generic (`other topics`)."""
        return bool(self.ancestors) and (" " not in self.name or self.name.startswith(_GENERIC_PREFIXES))

    @property
    def exclusion_count(self) -> int:
        return len(self.excluded_phrases) + len(self.excluded_examples)

    def compute_digest(self) -> str:
        """Hash the fields that tuning depends on. Tuned taxonomies store the hash, so its input must never change."""
        fields = self.name, self.ancestors, self.original_description or self.description, self.keywords, self.examples
        return hashlib.sha256(ascii(fields).encode()).hexdigest()[:8]


def build_label_texts(taxonomy: Taxonomy, is_word: Callable[[str], bool]) -> list[LabelText]:
    """Return one `LabelText` per label of `taxonomy`, with names, keywords and excluded phrases normalised."""
    names_by_id = {label.id: normalize_label_name(label.name, is_word) for label in taxonomy.labels}

    def build_label_text(label: Label) -> LabelText:
        original_description = (label.description or "").strip()
        description, negated_phrases = parse_description(original_description)
        phrases = dict.fromkeys([*filter(_is_phrase, label.exclude), *negated_phrases])
        return LabelText(
            names_by_id[label.id],
            tuple(names_by_id[ancestor_id] for ancestor_id in reversed(taxonomy.paths[label.id])),
            description,
            tuple(normalize_label_name(keyword, is_word) for keyword in label.keywords),
            label.examples,
            tuple(normalize_label_name(phrase, is_word) for phrase in phrases),
            tuple(exclusion for exclusion in label.exclude if exclusion not in phrases),
            original_description,
        )

    return list(map(build_label_text, taxonomy.labels))


def _is_phrase(exclusion: str) -> bool:
    return len(exclusion.split()) <= _MAX_PHRASE_WORDS and not exclusion.endswith((".", "?", "!"))
