"""The namespace names and title rules of one language edition."""

import unicodedata
from dataclasses import dataclass
from typing import Self
from xml.etree import ElementTree

MEDIA_NAMESPACE = -2
ARTICLE_NAMESPACE = 0
FILE_NAMESPACE = 6
TEMPLATE_NAMESPACE = 10
CATEGORY_NAMESPACE = 14

# Every edition accepts the English prefixes in addition to its localized ones.
_CANONICAL_NAMESPACES = {
    "category": CATEGORY_NAMESPACE,
    "file": FILE_NAMESPACE,
    "image": FILE_NAMESPACE,
    "media": MEDIA_NAMESPACE,
    "template": TEMPLATE_NAMESPACE,
}


@dataclass(frozen=True)
class SiteInfo:
    namespace_by_prefix: dict[str, int]  # the keys are in lower case
    capitalizes_titles: bool = True

    @classmethod
    def from_xml(cls, siteinfo: bytes) -> Self:
        root = ElementTree.fromstring(siteinfo)
        localized_namespaces = {
            element.text.lower(): int(element.attrib["key"]) for element in root.iter("namespace") if element.text
        }
        return cls(_CANONICAL_NAMESPACES | localized_namespaces, root.findtext("case") != "case-sensitive")

    def get_prefixes(self, namespace: int) -> list[str]:
        return [prefix for prefix, key in self.namespace_by_prefix.items() if key == namespace]

    def normalize_title(self, title: str, namespace: int | None = None) -> str:
        """Normalize `title` as MediaWiki does, and remove the prefix of `namespace` if `title` has one."""
        title = title.replace("_", " ").replace("\u200e", "").replace("\u200f", "")
        if namespace is not None:
            prefix, colon, unprefixed_title = title.strip().removeprefix(":").partition(":")
            if colon and self.namespace_by_prefix.get(prefix.strip().lower()) == namespace:
                title = unprefixed_title
        title = " ".join(unicodedata.normalize("NFC", title).split())
        first_letter = title[:1].title()  # upper() would convert Georgian letters to another script
        return first_letter + title[1:] if self.capitalizes_titles and len(first_letter) == 1 else title
