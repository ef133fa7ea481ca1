"""Read or find the root categories, which become the corpus's labels."""

import re
from collections.abc import Callable
from pathlib import Path

from topicstream.schemas.errors import TopicstreamError
from topicstream.training.wiki.store import WikiStore

_LIST_CATEGORY_PREFIX = re.compile(r"Lists? of ")


def read_roots(path: Path) -> list[str]:
    try:
        roots = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise TopicstreamError(f"--roots {path} is not UTF-8. Save it as UTF-8, with one category per line.") from None
    if not roots:
        raise TopicstreamError(f"--roots {path} is empty. It must have one category per line.")
    return roots


def find_roots(store: WikiStore, parent_category: str | None, is_topic: Callable[[str], bool]) -> list[str]:
    """Return the subcategories of `parent_category`, or the categories on the wiki's contents pages if it is None."""
    candidates = store.get_subcategories(parent_category) if parent_category else store.get_contents_categories()
    if roots := [name for name in candidates if is_topic(name) and not _LIST_CATEGORY_PREFIX.match(name)]:
        return roots
    if parent_category:
        message = f"The dump has no subcategory of {parent_category!r}."
    else:
        message = "The dump has no Wikipedia:Contents/Categories page that lists categories."
    message += " Specify --roots FILE or --root-category NAME."
    if top_level_categories := store.get_top_level_categories():
        message += f" Top-level categories: {', '.join(map(repr, top_level_categories))}."
    raise TopicstreamError(message)
