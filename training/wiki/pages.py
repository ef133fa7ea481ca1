"""Parse a block of XML pages into rows for the store."""

import html
import re
from xml.etree import ElementTree

from topicstream.training.wiki.lead import extract_lead_text
from topicstream.training.wiki.site import ARTICLE_NAMESPACE, CATEGORY_NAMESPACE, TEMPLATE_NAMESPACE, SiteInfo
from topicstream.training.wiki.store import BEHAVIOR_SWITCHES, RowBatch

MIN_LEAD_CHARS = 20

_PARSED_NAMESPACES = (ARTICLE_NAMESPACE, CATEGORY_NAMESPACE, TEMPLATE_NAMESPACE)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_NOWIKI = re.compile(r"<nowiki>.*?(?:</nowiki>|\Z)", re.S)
_NOINCLUDE = re.compile(r"<noinclude>.*?(?:</noinclude>|\Z)", re.S)
_TEMPLATE_CALL = re.compile(r"\{\{([^{}|#<]++)(?:\||\}\})")
_CONTENTS_PAGE_TITLE = re.compile(r"(?:Wikipedia|Portal):Contents/Categories(?:/|$)")


def parse_pages(site: SiteInfo, block: bytes) -> RowBatch:
    batch = RowBatch()
    prefixes = "|".join(map(re.escape, site.get_prefixes(CATEGORY_NAMESPACE)))
    link_target = rf"\s*+(?i:{prefixes})\s*+:([^\[\]{{}}<|#\n]++)[|\]#]"
    # [[Category:X]] adds the page to category X. [[:Category:X]] only links to the category's page.
    membership_pattern, link_pattern = re.compile(r"\[\[" + link_target), re.compile(r"\[\[\s*+:" + link_target)

    for page in ElementTree.fromstring(b"<pages>" + block + b"</pages>"):
        batch.page_count += 1
        page_id, namespace = int(page.findtext("id", "")), int(page.findtext("ns", ""))
        title, redirect = page.findtext("title", ""), page.find("redirect")
        if redirect is not None:
            if namespace == TEMPLATE_NAMESPACE:
                target = site.normalize_title(redirect.get("title", ""), TEMPLATE_NAMESPACE)
                batch.template_dependencies.append((site.normalize_title(title, TEMPLATE_NAMESPACE), target))
            continue
        is_contents_page = namespace != ARTICLE_NAMESPACE and _CONTENTS_PAGE_TITLE.match(title)
        revisions = page.findall("revision")
        if not revisions or not (is_contents_page or namespace in _PARSED_NAMESPACES):
            continue
        wikitext = _COMMENT.sub("", revisions[-1].findtext("text", ""))
        markup = _NOWIKI.sub("", wikitext)
        if is_contents_page:
            batch.contents_categories += [(name,) for name in _find_categories(site, link_pattern, markup)]
        elif namespace == TEMPLATE_NAMESPACE:
            template = site.normalize_title(title, TEMPLATE_NAMESPACE)
            dependencies = _find_templates(site, _NOINCLUDE.sub("", markup))
            batch.template_dependencies += [(template, dependency) for dependency in dependencies]
        else:
            if namespace == ARTICLE_NAMESPACE:
                if len(lead := extract_lead_text(wikitext, site)) < MIN_LEAD_CHARS:
                    continue
                batch.articles.append((page_id, title, lead))
            else:
                batch.categories.append((page_id, site.normalize_title(title, CATEGORY_NAMESPACE)))
            batch.page_templates.append((page_id, "|".join(_find_templates(site, markup))))
            batch.category_links.append((page_id, "|".join(_find_categories(site, membership_pattern, markup))))
    return batch


def _find_categories(site: SiteInfo, pattern: re.Pattern[str], markup: str) -> set[str]:
    return {site.normalize_title(html.unescape(name)) for name in pattern.findall(markup)} - {""}


def _find_templates(site: SiteInfo, markup: str) -> set[str]:
    """Return the templates that `markup` uses. Behavior switches are included, so `infer_switch` can trace them."""
    templates = {site.normalize_title(name, TEMPLATE_NAMESPACE) for name in set(_TEMPLATE_CALL.findall(markup))}
    return templates | {switch for switch in BEHAVIOR_SWITCHES if switch in markup}
