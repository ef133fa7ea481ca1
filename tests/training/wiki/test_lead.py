import random

import pytest

from topicstream.training.wiki.lead import MAX_LEAD_CHARS, extract_lead_text
from topicstream.training.wiki.site import SiteInfo

SITE = SiteInfo.from_xml(
    b'<siteinfo><namespace key="6">Datei</namespace><namespace key="14">Kategorie</namespace></siteinfo>'
)


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("'''Oak''' is a ''tree''.\n\nIt is tall.\n== Uses ==\nShips.", "Oak is a tree. It is tall."),
        ("== Uses ==\nShips.", ""),
        ("An [[oak]], [[Quercus|oak]]s and [[Star Trek: Voyager]].", "An oak, oaks and Star Trek: Voyager."),
        ("{{Infobox\n| a = {{b|[[c|d]]}}\n| e = {{{f}}}\n}}\nOak.", "Oak."),
        ("[[Datei:a.jpg|mini|An [[oak]] in [https://example.org Kent]]]Oak.[[Kategorie:Baum]][[fr:Chêne]]", "Oak."),
        ("[[Bild:a.JPG|mini|An alias of the file namespace]]Oak.", "Oak."),
        ("See [[:Kategorie:Baum|trees]] and [[wikt:oak|oak]].", "See trees and oak."),
        ('Oak<ref name="a/b" /> is<ref name=c>{{cite|x}}</ref> old<REF>x</REF>.', "Oak is old."),
        ("{| class=x\n|-\n| a\n{|\n| b\n|}\n|}\nOak.", "Oak."),
        ("{{Table top}}\n|-\n| a\n|}\nOak.", "Oak."),
        (":''For the ship, see HMS Oak.''\nOak:\n* red\n* white", "Oak: red white"),
        ("Oak ({{IPA|oʊk}}; from {{lang|ang|āc}}) ({{audio|a.ogg}}) grows.", "Oak (from āc) grows."),
        ("It is {{convert|20|to|40|m|ft}} by {{convert|3|m|ft|abbr=on}}.", "It is 20 to 40 m by 3 m."),
        ("H<sub>2</sub>O&nbsp;&amp;<br/>ice <math>\\frac{{a}}{b}</math>__NOTOC__", "H2O & ice"),
        ("If 1 < 2 and 3 > 2, type <nowiki>[[x]]</nowiki>.", "If 1 < 2 and 3 > 2, type [[x]]."),
        ("An [[oak is a tree.", "An oak is a tree."),
        ("Oak. {{Infobox | never = closed", "Oak."),
    ],
)
def test_extract_lead_text_removes_markup(wikitext, expected):
    assert extract_lead_text(wikitext, SITE) == expected


def test_extract_lead_text_truncates_at_sentence_boundary():
    text = extract_lead_text("Oaks are tall trees. " * 500, SITE)
    assert MAX_LEAD_CHARS - 30 < len(text) <= MAX_LEAD_CHARS
    assert text.endswith("trees.")


def test_extract_lead_text_with_malformed_markup_keeps_preceding_text():
    tokens = ["{{", "}}", "[[", "]]", "\n{|", "\n|}", "|", ":", "<ref>", "</ref>", "<nowiki>", "convert", "lang", " x "]
    rng = random.Random(0)
    for _ in range(1000):
        assert extract_lead_text("Oak " + "".join(rng.choices(tokens, k=15)), SITE).startswith("Oak")


def test_normalize_title_matches_mediawiki_rules():
    assert SITE.normalize_title(" :kategorie : große_ ba\u0308ume\u200e", 14) == "Große bäume"
    assert SITE.normalize_title("Film: a history", 14) == "Film: a history"
    assert SITE.normalize_title("ხე") == "ხე"
