"""Derive label names from an article's labels and categories: head nouns, synonyms and hypernyms."""

import random
import re
import zlib
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from topicstream.scorer.label_text import normalize_label_name
from topicstream.training.datasets.corpus import Article
from topicstream.training.datasets.stemming import has_any_stem

THESAURUS_PATH = Path(__file__).with_name("thesaurus.tsv")

# Date, status and maintenance categories, which do not describe the article's subject.
_NON_TOPICAL_CATEGORY = re.compile(
    r"\b(births|deaths|living people|missing|unknown|(dis)?establishments|stubs|wikipedia|pages|alumni)\b", re.I
)
_DATE_PREFIX = re.compile(r"^\d\S* in ")  # the topic of "1995 in motorsport" is motorsport
_QUALIFIER = re.compile(
    r" (of|in|by|from|at|for|on|to|with|about|who|that|under|during|set|shot|made|built"
    r"|[a-z]{3,}ed|[a-z]{3,}ing(?= ))\b"
    r"| \(|,"
)


@dataclass(frozen=True, slots=True)
class ArticleTopics:
    """The normalized names that describe one article."""

    categories: tuple[str, ...]
    concepts: tuple[str, ...]  # thesaurus lookup keys: the labels, and the head nouns of the categories
    title: str


class Thesaurus:
    def __init__(self, is_word: Callable[[str], bool], excluded_stems: Set[str] = frozenset()) -> None:
        """Load the thesaurus. Names that contain one of `excluded_stems` are never sampled."""
        self._excluded_stems = excluded_stems
        self._normalize_name = cache(lambda name: normalize_label_name(name, is_word))
        self._synonyms: dict[str, list[str]] = {}
        self._hypernyms: dict[str, list[str]] = {}
        for line in THESAURUS_PATH.read_text(encoding="utf-8").splitlines():
            if not line.startswith("#"):
                raw_concept, synonyms, hypernyms = line.split("\t")
                concept = self._normalize_name(raw_concept)
                self._synonyms[concept] = [self._normalize_name(name) for name in synonyms.split("|") if name]
                self._hypernyms[concept] = [self._normalize_name(name) for name in hypernyms.split("|") if name]
        self._all_hypernyms = {name for names in self._hypernyms.values() for name in names}
        self._get_implied_names = cache(self._compute_implied_names)
        self._get_head_noun = cache(self._extract_head_noun)

    def extract_topics(self, article: Article) -> ArticleTopics:
        categories = [category for category in article.categories if not _NON_TOPICAL_CATEGORY.search(category)]
        labels = [label for label in article.labels if label not in article.categories]
        concepts = []
        for parent, label in zip(["", *labels], labels, strict=False):
            qualified_name = self._normalize_name(f"{parent} > {label}")
            concepts.append(qualified_name if qualified_name in self._synonyms else self._normalize_name(label))
        concepts += filter(None, map(self._get_head_noun, categories))
        title = self._normalize_name(article.title.partition(" (")[0])
        return ArticleTopics(tuple(map(self._normalize_name, categories)), tuple(concepts), title)

    def sample_names(self, rng: random.Random, topics: ArticleTopics) -> list[str]:
        """Sample up to three names for `topics`: a category or the title, a concept, and a hypernym."""
        names = []
        if topics.categories:
            names.append(topics.title if topics.title and rng.random() < 0.3 else rng.choice(topics.categories))
        if topics.concepts:
            names.append(self._sample_synonym(rng, rng.choice(topics.concepts)))
            if hypernyms := self._hypernyms.get(rng.choice(topics.concepts)):
                hypernym = rng.choice(hypernyms)
                if rng.random() < 0.25:
                    hypernym = rng.choice(self._hypernyms.get(hypernym) or [hypernym])
                names.append(self._sample_synonym(rng, hypernym))
        return list(filter(self._is_trainable, names))

    def get_related_names(self, topics: ArticleTopics) -> set[str]:
        """Return the trainable synonyms of `topics.concepts` and of their direct hypernyms."""
        names = {name for concept in topics.concepts for name in (concept, *self._hypernyms.get(concept, ()))}
        return set(filter(self._is_trainable, {synonym for name in names for synonym in self._get_synonyms(name)}))

    def get_positive_names(self, topics: ArticleTopics) -> set[str]:
        """Return every name that applies to an article with `topics`, including held-out and excluded names."""
        return {*topics.categories, topics.title}.union(*map(self._get_implied_names, topics.concepts))

    def is_held_out(self, name: str) -> bool:
        """Return whether `name` is in the 5% of names that are reserved for calibration on unseen labels.

        Hypernyms are never held out, because training depends on them.
        """
        return zlib.crc32(name.encode()) % 20 == 0 and name not in self._all_hypernyms

    def _is_trainable(self, name: str) -> bool:
        return not (self.is_held_out(name) or has_any_stem(name, self._excluded_stems))

    def _sample_synonym(self, rng: random.Random, concept: str) -> str:
        synonyms = self._get_synonyms(concept)
        return synonyms[0] if rng.random() < 0.5 else rng.choice(synonyms)

    def _extract_head_noun(self, category: str) -> str | None:
        """Extract `films` from `Kazakhstani films`, and `railway stations` from `Railway stations in Peru`."""
        words = self._normalize_name(_QUALIFIER.split(_DATE_PREFIX.sub("", category))[0]).split()
        for candidate in (" ".join(words[-2:]), " ".join(words[-1:])):
            if candidate in self._synonyms:
                return candidate
        return words[-1] if words and words[-1].endswith("s") and category.split()[-1].islower() else None

    def _get_synonyms(self, concept: str) -> list[str]:
        """Return `concept` and its synonyms, without `parent > child` keys, which are not natural label names."""
        return [name for name in (concept, *self._synonyms.get(concept, ())) if " > " not in name] or [concept]

    def _compute_implied_names(self, concept: str) -> frozenset[str]:
        """Return the synonyms of `concept` and of its hypernyms, up to two levels above it."""
        parents = self._hypernyms.get(concept, [])
        grandparents = [name for parent in parents for name in self._hypernyms.get(parent, ())]
        names = (concept, *parents, *grandparents)
        return frozenset(synonym for name in names for synonym in self._get_synonyms(name))
