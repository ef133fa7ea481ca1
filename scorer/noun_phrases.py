"""Distinguishes an English noun phrase (`refunds`) from a predicate (`able to log in`) after the word "not".

The rules prefer "predicate", because a symptom that is read as an exclusion removes the label from its own texts.
"""

# ruff: noqa: SIM905

import re
from collections.abc import Sequence

# A phrase that starts with one of these words is never a noun phrase.
_PREDICATE_STARTS = frozenset(
    """about after again all always anymore as at be because been before being by currently due enough even ever
    everyone everything fully her here his how if in itself just least like long many me merely mine more much my
    necessarily now of on once one only our ours out over quite really simply so that their them there these this those
    to too twice under until up us very well what when where which who why with within without worth yet you your able
    accepted allowed arrived authorised authorized credited delivered found getting got having limited receiving
    received recognised recognized seeing showing sure working""".split()
)
# Adjectives and irregular participles that `_MODIFIER_SUFFIX` does not match.
_MODIFIERS = frozenset(
    """accurate adequate alive appropriate authentic aware bad big black blue bright broken built busy certain cheap
    chosen clean clear cold complete cool correct current cut done dry early easy empty equal exact fair fake false
    familiar fast fine firm fit flat formal free fresh friendly frozen full fun functional genuine given good great
    green happy hard healthy heard held helpful high honest hot hungry hygienic ideal important intact kept keen kind
    known large late legal legit level lit live local loud lost low made met natural new nice normal official offline ok
    okay old online open operational optimal original paid polite possible practical professional public quick quiet
    read ready real realistic red rich right ripe safe same satisfactory secure seen sent set sharp short shown similar
    slow small smooth soft sold spicy steady stolen straight strong sturdy sweet taken tasty tight timely told true
    understood unique valid warm waterproof wet white worn worthy written wrong""".split()
)
_MODIFIER_SUFFIX = re.compile(r"(?:\w\w[^e]ed|\w[ai]ble|ful|ous|\w{3}ive|less|[^m]ent|\w{3}ant|[^bip]ly)$")
# Nouns that `_MODIFIER_SUFFIX` or the suffix -ing would match.
_NOUNS = frozenset(
    """accounting advertising agent archive automotive banking billing booking boxing branding building cable catering
    client clothing computing consulting content cooking cycling dating dining engineering event farming financing
    fishing funding fundraising gambling gaming gardening hiking hiring hosting housing hunting investing invoicing
    leasing lending licensing manufacturing marketing merchant mining networking onboarding packaging parenting parking
    patent phishing planning plumbing pricing programming publishing purchasing racing recruiting rent restaurant
    sailing scheduling shipping shopping skiing staffing student swimming table tenant trading training vegetable
    wedding wrestling""".split()
)
_GENERIC_HEADS = frozenset("complaints enquiries errors inquiries issues problems questions requests topics".split())
_ARTICLES = frozenset(["a", "an", "any", "the"])
_FUNCTION_WORDS = _ARTICLES.union("as at by enough for from in it me my on our out to up with yet your".split())
_WORD = re.compile(r"[^\W_]+(?:['’-][^\W_]+)*")


def is_noun_phrase_list(phrases: Sequence[str], *, allow_modifiers: bool) -> bool:
    """Return whether `phrases`, the items of a list that follows "not", name topics instead of describing a state.

    If `allow_modifiers` is true, a plural noun may follow an adjective or participle, as in `failed payments`.
    """
    word_lists = [words for phrase in phrases if (words := _WORD.findall(phrase.lower()))]
    if not word_lists or word_lists[0][0] in _PREDICATE_STARTS:
        return False
    noun_count = sum(_is_noun_phrase(words, allow_modifiers) for words in word_lists)
    return 2 * noun_count + _is_noun_phrase(word_lists[0], allow_modifiers) > len(word_lists)


def is_modifier(word: str) -> bool:
    """Return whether the lower-case `word` is probably an adjective, an adverb or a participle."""
    return word not in _NOUNS and (word in _MODIFIERS or word.endswith("ing") or bool(_MODIFIER_SUFFIX.search(word)))


def _is_noun_phrase(words: list[str], allow_modifiers: bool) -> bool:
    first, last = words[0], words[-1]
    if first in _ARTICLES and len(words) > 1:
        # "Not the right size" and "not a valid code" are symptoms, and "not a refund request" is a topic.
        return allow_modifiers and not is_modifier(words[1]) and words[1] not in ("one", "item", "product", "size")
    if first in _PREDICATE_STARTS or first[0].isdigit():
        return False
    if first.endswith("ing") and not _FUNCTION_WORDS.isdisjoint(words[1:2]):
        return False
    if not is_modifier(first):
        return _FUNCTION_WORDS.isdisjoint(words[1:2]) or first.endswith("s") or allow_modifiers
    if len(words) == 1 or not _FUNCTION_WORDS.isdisjoint(words):
        return False
    is_plural = last.endswith("s") and not last.endswith("ss")
    return last in _GENERIC_HEADS or (allow_modifiers and is_plural and not first.endswith("ing"))
