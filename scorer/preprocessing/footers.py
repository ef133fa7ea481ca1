"""Removes legal disclaimers, and the notices that mail programs and gateways add."""

import re

_MAX_DISCLAIMER_CHARS = 3000
_MAX_DISCLAIMERS = 20
_MAIL = r"(?:e-?mail|electronic\s(?:mail|message)|message|communication|transmission|correspondence)"

# A text without any of these substrings has no footer, so the patterns need not run.
_KEYWORDS = (
    "sent ", "get outlook", "confidential", "privileged", "recipient", "addressee", "in error", "printing", "you print",
    "external", "outside", "registered", "scanned", "checked for", "virus-free", "are receiving", "views",
    "opinions", "[image:", "in your browser",
)  # fmt: skip

_NOTICE = re.compile(
    rf"""(?:^|(?<=[.?!]\ ))[ \t*_\[-]{{0,12}}+(?:
        sent\ (?:from|via|with|using)\ (?:my\ |the\ |an?\ )?(?:\w++\ )?
          (?:iphone|ipad|android|samsung|galaxy|pixel|huawei|blackberry|(?:smart)?phone|mobile|tablet|outlook
            |mail\ for\ \w++|yahoo\ mail|gmail|proton\ ?mail|webmail)
          (?:\ (?:for|on|device|app|secure|e-?mail|(?:smart)?phone|tablet|galaxy|ios|android|iphone|\w?\d\w*+)){{0,4}}+
          (?:[,.\ -]++(?:please\ |so\ )*(?:excuse|pardon|forgive|sorry|apologies)[^\n]{{0,60}}+)?
      | get\ outlook\ for\ \w++
      | (?:please\ )?(?:consider\ the\ environment|think\ (?:of\ the\ \w++\ )?)\ ?before\ (?:you\ )?print[^\n]{{0,40}}+
      | (?:(?:caution|warning|external(?:\ e-?mail|\ sender)?)[]:!*\ -]++)?
          this\ {_MAIL}\ (?:originated|came|was\ sent|is)
          \ from\ (?:outside|an\ external)[^\n.?]{{0,80}}+(?:\.\ (?:do\ not|don't|be|use|exercise)\ [^\n.?]{{0,160}}+)?
      | external(?:\ e-?mail|\ sender)?\]
      | this\ {_MAIL}\ (?:has\ been|was)\ (?:scanned|checked)\ (?:for\ (?:viruses|malware)|by)[^\n?]{{0,100}}+
      | virus-free
      | image:\ [^]\n]{{0,80}}+\]
      | (?:(?-i:[A-Z])[\w&.,]{{0,30}}+\ ){{0,5}}(?:is\ )?(?:a\ company\ )?registered\ in\ (?:england|scotland|ireland)
          [^\n?]{{0,40}}\d{{5}}[^\n?]{{0,160}}+
      | you\ are\ receiving\ this\ (?:{_MAIL}\ )?because[^\n?]{{0,160}}+
      | view\ (?:this\ e-?mail\ )?in\ your\ browser
    )[ \t.*_\]<>\ufffc]{{0,20}}+$""",
    re.I | re.M | re.X,
)
_DISCLAIMER_OPENING = rf"""(?:
      (?:(?:confidentiality|legal|privacy|important|e-?mail)\s)?(?:notice|note|disclaimer|statement|warning|important
        |confidential(?:ity)?|privileged\s(?:and|&)\sconfidential)[\s*]{{0,4}}+[:\n-]
    | this\s{_MAIL}
    | (?:the\s|any\s|all\s)?(?:information|contents?|views|opinions)\b[^.?!]{{0,60}}?\bthis\s{_MAIL}
    | (?:any|the)\s(?:views|opinions)\b
    | if\syou\s(?:are\snot\sthe|(?:have\s)?received?\sthis))"""
_DISCLAIMER_START = re.compile(rf"(?:^|(?<=[.?!]\ ))[ \t*_=-]{{0,80}}+{_DISCLAIMER_OPENING}", re.I | re.M | re.X)
_SENTENCE_END = re.compile(rf"[.?!]++(?:\s++|\Z)|\n\s*\n|\n(?={_DISCLAIMER_OPENING}|p\.?s\b)|\Z", re.I | re.X)
# Each group is one formula. A disclaimer has at least two different ones.
_FORMULA = re.compile(
    r"""\b(?:((?:is|are|be|contains?)\s(?:\w++\s){0,3}?(?:confidential|proprietary))
      | (privileged|legal\sprivilege|protected\s(?:by\slaw|from\sdisclosure))
      | ((?:intended|meant)\s(?:solely|only|exclusively|for\sthe\s(?:sole|exclusive|use|named|addressee))
          |(?:solely|only)\sfor\sthe|sole\suse)
      | ((?:intended|named|designated)\s(?:recipient|addressee)|addressee|not\s(?:meant|intended)\sfor\syou)
      | (you\b[^.?!]{0,60}?\s(?:in\serror|by\smistake))
      | ((?:notify|inform|contact|tell|advise)\s(?:the\ssender|us\simmediately))
      | ((?:is|are)\s(?:\w++\s)?(?:prohibited|forbidden|unlawful))
      | ((?:no|any)\s(?:liability|responsibility))
      | (those\sof\sthe\s(?:author|sender|individual))
      | (necessarily\s(?:represent|reflect|those)))""",
    re.I | re.X,
)
_LEGAL_TERM = re.compile(
    r"""confidential|proprietary|privileg|recipient|addressee|sender|intended|in\serror|by\smistake|prohibit|authori[sz]ed|unlawful
      |disclos|distribut|disseminat|liab(?:le|ility)|responsibility|virus|guarantee|warrant|registered|copy|copies|views
      |opinions|monitor|binding|regulated|disclaimer|notice|destroy|delete\s(?:it|this|the)|cooperation""",
    re.I | re.X,
)
_PERSONAL = re.compile(r"\?|\b(?:I|[Mm]y|me|P\.?S)\b")


def starts_with_footer(text: str) -> bool:
    """Return True if `text` may start with a disclaimer or a notice."""
    return bool(_DISCLAIMER_START.match(text) or _NOTICE.match(text))


def remove_footers(text: str) -> str:
    """Return `text` without disclaimers and notices such as "Sent from my iPhone"."""
    lowercase_text = text.lower()
    if not any(keyword in lowercase_text for keyword in _KEYWORDS):
        return text
    search_start = 0
    for _ in range(_MAX_DISCLAIMERS):
        if not (opening := _DISCLAIMER_START.search(text, search_start)):
            break
        start, end = opening.start(), _find_legal_text_end(text, opening)
        if len({formula.lastindex for formula in _FORMULA.finditer(text, start, end)}) >= 2:
            text, search_start = f"{text[:start]}\n\n{text[end:]}", start
        else:
            search_start = opening.end()
    return _NOTICE.sub("", text)


def _find_legal_text_end(text: str, opening: re.Match[str]) -> int:
    """Return the offset after the consecutive impersonal sentences with legal terms that start at `opening`."""
    end = opening.start()
    for boundary in _SENTENCE_END.finditer(text, opening.end(), end + _MAX_DISCLAIMER_CHARS):
        sentence = text[end : boundary.end()]
        if _PERSONAL.search(sentence) or not _LEGAL_TERM.search(sentence):
            break
        end = boundary.end()
    return end
