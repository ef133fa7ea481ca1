"""Converts HTML to plain text in one linear pass.

No tree is built: HTML5 tree construction takes quadratic time and memory on deeply nested or misnested tags.
"""

# ruff: noqa: SIM905

import html
import re
from dataclasses import dataclass, field

MAX_TAGS = 100_000  # Bounds the time. Text after this many tags is not read.

_BLOCK_TAGS = frozenset(
    """address article aside body br caption center dd div dl dt fieldset figcaption figure footer form header html li
    main nav ol section table tr ul""".split()
)
_PARAGRAPH_TAGS = frozenset("blockquote h1 h2 h3 h4 h5 h6 hr p pre".split())
_CELL_TAGS = frozenset("button img option td th".split())
_INLINE_TAGS = frozenset(
    """a abbr area b base big cite code col colgroup del em font head i input ins kbd label link map mark meta nobr
    noscript picture q s samp select small source span strike strong sub sup tbody tfoot thead time tt u wbr""".split()
)
_INVISIBLE_TAG_ENDS = {
    name: re.compile(rf"</{name}\s*+>", re.I) for name in ("script", "style", "svg", "template", "title", "xml")
}
_KNOWN_TAGS = _BLOCK_TAGS | _PARAGRAPH_TAGS | _CELL_TAGS | _INLINE_TAGS | _INVISIBLE_TAG_ENDS.keys()
_VOID_TAGS = frozenset("area base br col hr img input link meta source wbr".split())

# No repetition crosses a "<" outside quotes, so a failed match does not rescan the following tags.
_TOKEN = re.compile(
    r"""<(?:(?P<slash>/?)(?P<name>[a-z][\w:-]*+)(?=[\s/>])
        (?P<attributes>(?:[^<>=]++|=\s*+"[^"]*+"|=\s*+'[^']*+'|=){0,400}+)>
      |!--(?s:.*?)(?:-->|\Z)
      |(?:!doctype|!\[|\?xml)[^<>]*+>)""",
    re.I | re.X,
)
_DOCUMENT_START = re.compile(
    r"""^[ \t\ufeff]*+<(?:!doctype\s+html|\?xml|!--|
        (?:html|head|body|meta|style|div|p|table|center|span|font|h[1-6]|ul|ol|blockquote|section|article|pre|script)
        [\s>])""",
    re.I | re.M | re.X,
)
_DOCUMENT_EVIDENCE = re.compile(r"</[a-z]|<br\b|<(?:html|body|p)>\S|<(?:html|body|div|p)\s+[\w:-]++=", re.I)
_FRAGMENT_EVIDENCE = re.compile(
    r"<(?:/(?:a|b|i|u|p|em|strong|span|font|li|h[1-6]|td|html|body)>|br\s?/?>|img\s+[\w-]++=|div\s+(?:dir|style)=)",
    re.I,
)
_CODE_SPAN = re.compile(r"```.*?```|`[^`\n]{1,200}+`", re.S)
_MENTION_PREFIX = re.compile(r"\b(?:an?|the|my|use|using|every|each|this|that) \Z", re.I)
_MENTION_SUFFIX = re.compile(r" (?:tag|element)s?\b")
_QUOTE_ATTRIBUTES = re.compile(r"type=.?cite|gmail_attr|moz-cite-prefix|yahoo_quoted|protonmail_quote")
_HIDDEN_ATTRIBUTES = re.compile(r"display:\s*+none")
_SIGNATURE_ATTRIBUTES = re.compile(r"""(?:gmail_|moz-|protonmail_|id=["']?)[Ss]ignature""")
_ENTITY = re.compile(r"&(?:amp;)?(#\d{1,7};|#[xX][\da-fA-F]{1,6};|[a-zA-Z][a-zA-Z\d]{1,30};|nbsp)")
_WHITESPACE = re.compile(r"\s+")


def strip_markup(text: str) -> str:
    """Return `text` without tags and entities. E-mail quote containers become lines that start with ">"."""
    if "<" in text:
        # Spaces replace code spans, so that their tags are no evidence of HTML and all offsets stay valid.
        masked = _CODE_SPAN.sub(lambda span: " " * len(span[0]), text, MAX_TAGS) if "`" in text else text
        if (start := _DOCUMENT_START.search(masked)) and _DOCUMENT_EVIDENCE.search(masked, start.start()):
            # A subject line or a plain-text question can precede the document.
            text = text[: start.start()] + _render_html(text[start.start() :], is_document=True)
        elif _FRAGMENT_EVIDENCE.search(masked):
            text = _render_html(text, is_document=False)
    return _ENTITY.sub(_decode_entity, text, MAX_TAGS) if "&" in text else text


def _decode_entity(match: re.Match[str]) -> str:
    decoded = html.unescape(f"&{match[1]}")
    # html.unescape also decodes a prefix of an unknown name, as in "&notes;".
    return match[0] if len(decoded) > 2 else decoded.replace("\xa0", " ")


@dataclass(slots=True)
class _Region:
    """Tracks the outermost open element that has some property, by counting the nested tags of the same name."""

    tag_name: str = ""
    depth: int = 0

    def update_depth(self, tag_name: str, is_closing: bool, has_property: bool) -> None:
        if self.depth and tag_name == self.tag_name:
            self.depth += -1 if is_closing else 1
        elif not self.depth and has_property and not is_closing:
            self.tag_name, self.depth = tag_name, 1


@dataclass(slots=True)
class _TextWriter:
    parts: list[str] = field(default_factory=list)
    newline_count: int = 2  # The number of newlines at the end of `parts`; the initial value suppresses leading ones.

    def write_text(self, text: str, is_quoted: bool) -> None:
        if self.newline_count and not text.strip():
            return
        if is_quoted:
            text = "> " * bool(self.newline_count) + text.replace("\n", "\n> ")
        self.parts.append(text)
        self.newline_count = 0

    def end_line(self, newline_count: int) -> None:
        if newline_count > self.newline_count:
            self.parts.append("\n" * (newline_count - self.newline_count))
            self.newline_count = newline_count


def _render_html(source: str, is_document: bool) -> str:
    """Return the visible text of `source`. Its newlines are preserved unless `is_document` is true."""
    writer, quote, hidden, preformatted = _TextWriter(), _Region(), _Region(), _Region()
    unclosed_tags: set[str] = set()
    text_start = search_start = 0

    def write_source(text: str) -> None:
        if is_document and not preformatted.depth:
            text = _WHITESPACE.sub(" ", text)
            text = text.lstrip() if writer.newline_count else text
        if not hidden.depth:
            writer.write_text(text, bool(quote.depth))

    for _ in range(MAX_TAGS):
        if not (token := _TOKEN.search(source, search_start)):
            write_source(source[text_start:])
            break
        search_start = token.end()
        if _is_literal(token, is_document):
            continue
        if token.start() > text_start:
            write_source(source[text_start : token.start()])
        name, attributes, is_closing = (token["name"] or "").lower(), token["attributes"] or "", bool(token["slash"])
        if name in _INVISIBLE_TAG_ENDS and not is_closing and name not in unclosed_tags:
            if end_tag := _INVISIBLE_TAG_ENDS[name].search(source, search_start):
                search_start = end_tag.end()
            else:
                unclosed_tags.add(name)  # Searching again for each later tag would take quadratic time.
        text_start = search_start

        if name == "br":
            writer.end_line(min(writer.newline_count + 1, 2))
        elif name in _BLOCK_TAGS or name in _PARAGRAPH_TAGS:
            writer.end_line(1 if name in _BLOCK_TAGS else 2)
        elif name in _CELL_TAGS and not is_closing:
            write_source(" ")
        if name not in _VOID_TAGS:
            is_quote = _QUOTE_ATTRIBUTES.search(attributes) or (name == "blockquote" and "gmail_quote" in attributes)
            quote.update_depth(name, is_closing, bool(is_quote))
            hidden.update_depth(
                name, is_closing, name in ("div", "span") and bool(_HIDDEN_ATTRIBUTES.search(attributes))
            )
            preformatted.update_depth(name, is_closing, name == "pre" or "pre-wrap" in attributes)
        if name == "div" and _SIGNATURE_ATTRIBUTES.search(attributes):
            # The element is delimited, not dropped, because writers sometimes type their message inside it.
            write_source("-- ")
            writer.end_line(1)
    else:
        write_source(source[text_start:search_start])
    return "".join(writer.parts)


def _is_literal(token: re.Match[str], is_document: bool) -> bool:
    """Return True if `token` is part of the prose: a mentioned tag, a ticker symbol or a type argument."""
    if not (name := token["name"]):
        return False
    source, start = token.string, token.start()
    if name.lower() not in _KNOWN_TAGS:
        return ":" not in name and not (is_document and (token["slash"] or "=" in token["attributes"] or "-" in name))
    if is_document or token["attributes"].strip(" /"):
        return False
    is_standalone = source[token.end() : token.end() + 1] in " .,?`"
    return source[start - 1 : start] == "`" or bool(
        _MENTION_SUFFIX.match(source, token.end())
        or (is_standalone and _MENTION_PREFIX.search(source, max(start - 8, 0), start))
    )
