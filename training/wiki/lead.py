"""Convert an article's lead section from wikitext to plain text.

For speed, only the text before the first heading is processed, and no syntax tree is built.
"""

import html
import re
from collections.abc import Callable
from functools import partial
from itertools import chain

from topicstream.training.wiki.site import CATEGORY_NAMESPACE, FILE_NAMESPACE, MEDIA_NAMESPACE, SiteInfo

MAX_LEAD_CHARS = 2_000

_NON_TEXT_NAMESPACES = (CATEGORY_NAMESPACE, FILE_NAMESPACE, MEDIA_NAMESPACE)
_HEADING = re.compile(r"\n=[^\n]+=[ \t]*(?=\n|$)")
_NON_PROSE_TAGS = (
    "ref|references|math|chem|ce|gallery|imagemap|timeline|score|syntaxhighlight|source|table|mapframe|graph"
    "|includeonly"
)
_NON_PROSE_ELEMENT = re.compile(rf"<({_NON_PROSE_TAGS})\b[^<>]*?(?:/\s*>|>.*?(?:</\1\s*>|\Z))", re.S | re.I)
_NOWIKI = re.compile(r"<nowiki>(.*?)(?:</nowiki>|\Z)", re.S | re.I)
_TEMPLATE_DELIMITERS = re.compile(r"(\{\{)|(\}\})")
_TABLE_DELIMITERS = re.compile(r"^[ \t:]*(?:(\{\|)|(\|\}))", re.M)
_LINK_DELIMITERS = re.compile(r"(\[\[)|(\]\])")
_UNNESTED_LINK = re.compile(r"\[\[(?:[^\[\]|:]*+\|([^\[\]]++)|([^\[\]|:]++))\]\]")
_EXTERNAL_LINK = re.compile(r"\[(?:https?:)?//[^\s\[\]]*+ ?([^\[\]\n]*+)\]")
_MEDIA_FILE_SUFFIX = re.compile(r"\.(?:jpe?g|png|svg|gif|tiff?|og[gv]|webm|webp|pdf)\s*$", re.I)
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*|simple")
_LINE_BREAK_TAG = re.compile(r"<br\b[^<>]*>", re.I)
_FORMATTING_MARKUP = re.compile(
    r"</?[a-zA-Z][a-zA-Z0-9]*+(?:\s[^<>]*)?/?>|'{2,}|__[^\W_a-z]+(?:_[^\W_a-z]+)*__|\{\{|\}\}"
)
# Remove the punctuation that remains when templates are dropped, as in "Paris ({{IPA|...}}; from Latin)".
_PUNCTUATION_CLEANUP_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\([ ,;:]++", "("),
        (r"(?<![ ,;:])[ ,;:]++\)", ")"),
        (r" ?\(\)", ""),
        (r" ?([,;])(?: ?[,;])+", r"\1"),
        (r" ([,.])(?= |$)", r"\1"),
    ]
]

# Inline templates that render as part of a sentence. All other templates are dropped.
_LAST_ARGUMENT_TEMPLATES = {
    "lang",
    "nowrap",
    "nobr",
    "small",
    "transl",
    "transliteration",
    "sic",
    "math",
    "mvar",
    "formatnum",
}
_FIRST_ARGUMENT_TEMPLATES = {"nihongo", "abbr", "ill", "interlanguage link", "val", "keypress"}
_UNIT_TEMPLATES = {"convert", "cvt"}
_INLINE_TEMPLATES = {*_LAST_ARGUMENT_TEMPLATES, *_FIRST_ARGUMENT_TEMPLATES, *_UNIT_TEMPLATES, "as of"}
_SYMBOL_TEMPLATES = {
    "nbsp": " ",
    "ndash": "\u2013",
    "mdash": "\u2014",
    "snd": " \u2013 ",
    "spaced ndash": " \u2013 ",
    "'s": "'s",
}
_RANGE_SEPARATORS = {"to", "and", "or", "by", "x", "-", "\u2013"}


def extract_lead_text(wikitext: str, site: SiteInfo) -> str:
    """Return the lead of `wikitext` as plain text, truncated to `MAX_LEAD_CHARS`. Comments must be removed first."""
    text = "\n" + wikitext
    if heading := _HEADING.search(text):
        text = text[: heading.start()]
    text = _NOWIKI.sub(lambda match: _escape_markup(match[1]), text)
    text = _NON_PROSE_ELEMENT.sub("", text)
    text = _UNNESTED_LINK.sub(lambda link: link[1] or link[2], _EXTERNAL_LINK.sub(r"\1", text))
    text = _replace_nested_spans(text, _LINK_DELIMITERS, partial(_render_link, site), keep_unclosed=True)
    text = _replace_nested_spans(text, _TEMPLATE_DELIMITERS, _render_template)
    text = _replace_nested_spans(text, _TABLE_DELIMITERS, lambda table: "")
    text = _FORMATTING_MARKUP.sub("", _LINE_BREAK_TAG.sub(" ", text))
    # Indented lines are hatnotes; lines that start with | or ! belong to a table that a template opened.
    lines = (line.lstrip("*#;-") for line in text.split("\n") if not line.lstrip().startswith((":", "|", "!")))
    text = " ".join(html.unescape(" ".join(lines)).split())
    if len(text) > MAX_LEAD_CHARS:
        text = text[: text.rfind(". ", MAX_LEAD_CHARS // 2, MAX_LEAD_CHARS) + 1 or MAX_LEAD_CHARS]
    for pattern, replacement in _PUNCTUATION_CLEANUP_RULES:
        text = pattern.sub(replacement, text)
    return text.lstrip(" ,;.")


def _escape_markup(text: str) -> str:
    return re.sub(r"[\[\]{}<'_]", lambda match: f"&#{ord(match[0])};", text)


def _replace_nested_spans(
    text: str, delimiters: re.Pattern[str], render_span: Callable[[str], str], keep_unclosed: bool = False
) -> str:
    """Replace each span of `text` between `delimiters` with `render_span(content)`, innermost first.

    The text after an unclosed delimiter is dropped, unless `keep_unclosed` is set.
    """
    open_spans: list[list[str]] = [[]]
    offset = 0
    for delimiter in delimiters.finditer(text):
        open_spans[-1].append(text[offset : delimiter.start()])
        offset = delimiter.end()
        if delimiter[1]:
            open_spans.append([])
        elif len(open_spans) > 1:
            content = "".join(open_spans.pop())
            open_spans[-1].append(render_span(content))
    open_spans[-1].append(text[offset:])
    return "".join(chain(*open_spans) if keep_unclosed else open_spans[0])


def _render_link(site: SiteInfo, link: str) -> str:
    target, _, display_text = link.partition("|")
    prefix, colon, _ = target.strip().partition(":")
    if prefix and colon:
        # Dumps do not list the aliases of the file namespace, so `_MEDIA_FILE_SUFFIX` detects those links.
        is_embedded = site.namespace_by_prefix.get(prefix.strip().lower()) in _NON_TEXT_NAMESPACES
        if is_embedded or _MEDIA_FILE_SUFFIX.search(target) or (not display_text and _LANGUAGE_CODE.fullmatch(prefix)):
            return ""
    return display_text or target.lstrip(":")


def _render_template(template: str) -> str:
    name, _, raw_arguments = template.replace("formatnum:", "formatnum|", 1).partition("|")
    name = name.strip().lower()
    if name in _SYMBOL_TEMPLATES:
        return _SYMBOL_TEMPLATES[name]
    if name not in _INLINE_TEMPLATES:
        return ""
    arguments = [argument.strip() for argument in raw_arguments.split("|") if "=" not in argument] or [""]
    if name == "as of":
        return f"{'as' if 'lc=' in raw_arguments else 'As'} of {arguments[0]}"
    if name in _UNIT_TEMPLATES:
        return " ".join(arguments[: 4 if _RANGE_SEPARATORS.intersection(arguments[1:2]) else 2])
    return arguments[-1 if name in _LAST_ARGUMENT_TEMPLATES else 0]
