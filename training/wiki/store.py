"""A temporary SQLite database for the leads and the category graph, so that memory use does not grow with the wiki."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

# MediaWiki behavior switches: markup that sets a page property.
DISAMBIGUATION_SWITCH = "__DISAMBIG__"
HIDDEN_CATEGORY_SWITCH = "__HIDDENCAT__"
BEHAVIOR_SWITCHES = (DISAMBIGUATION_SWITCH, HIDDEN_CATEGORY_SWITCH)

# Lists of titles are joined with "|", which is invalid in a title. One row per page keeps the single writer fast.
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -65536;
CREATE TABLE articles (page_id INTEGER PRIMARY KEY, title TEXT, lead TEXT);
CREATE TABLE categories (page_id INTEGER PRIMARY KEY, title TEXT);
CREATE TABLE category_links (page_id INTEGER PRIMARY KEY, categories TEXT);
CREATE TABLE page_templates (page_id INTEGER PRIMARY KEY, templates TEXT);
CREATE TABLE link_targets (id INTEGER PRIMARY KEY, title TEXT);
CREATE TABLE switches (page_id INTEGER, switch TEXT, PRIMARY KEY (page_id, switch)) WITHOUT ROWID;
CREATE TABLE template_dependencies (template TEXT, dependency TEXT);
CREATE TABLE contents_categories (category TEXT PRIMARY KEY);
CREATE TABLE edges (parent TEXT, child TEXT);
"""
_REPLACE_ON_CONFLICT_TABLES = (
    "articles",
    "categories",
    "page_templates",
    "link_targets",
    "switches",
    "template_dependencies",
    "contents_categories",
)
_UPSERT_CATEGORY_LINKS = """
INSERT INTO category_links SELECT ?1, {categories}
WHERE EXISTS (SELECT 1 FROM page_templates WHERE page_id = ?1) OR EXISTS (SELECT 1 FROM categories WHERE page_id = ?1)
ON CONFLICT DO UPDATE SET categories = categories || '|' || excluded.categories
"""
_LINK_TARGET_TITLES = (
    "ifnull((SELECT group_concat(title, '|') FROM json_each(?2) JOIN link_targets ON link_targets.id = value), '')"
)
_FROM_ARTICLES_CLAUSE = f"""
FROM articles JOIN category_links USING (page_id)
WHERE page_id NOT IN (SELECT page_id FROM switches WHERE switch = '{DISAMBIGUATION_SWITCH}')
"""


@dataclass
class RowBatch:
    """The rows parsed from one block. Each list is named after its table."""

    page_count: int = 0
    articles: list[tuple[int, str, str]] = field(default_factory=list)
    categories: list[tuple[int, str]] = field(default_factory=list)
    category_links: list[tuple[int, str]] = field(default_factory=list)
    # Rows for `category_links` that have a JSON array of `link_targets` IDs instead of titles.
    category_links_by_id: list[tuple[int, str]] = field(default_factory=list)
    page_templates: list[tuple[int, str]] = field(default_factory=list)
    link_targets: list[tuple[int, str]] = field(default_factory=list)
    switches: list[tuple[int, str]] = field(default_factory=list)
    template_dependencies: list[tuple[str, str]] = field(default_factory=list)
    contents_categories: list[tuple[str]] = field(default_factory=list)


class WikiStore:
    def __init__(self, path: Path) -> None:
        self._connection = sqlite3.connect(path)
        self._connection.executescript(_SCHEMA)

    def close(self) -> None:
        self._connection.close()

    def insert_batch(self, batch: RowBatch) -> None:
        """Insert the rows of `batch`. Dump parts may overlap, so a page that occurs twice is stored once."""
        for table in _REPLACE_ON_CONFLICT_TABLES:
            if rows := getattr(batch, table):
                placeholders = ",".join("?" * len(rows[0]))
                self._connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({placeholders})", rows)
        self._connection.executemany(_UPSERT_CATEGORY_LINKS.format(categories="?2"), batch.category_links)
        self._connection.executemany(
            _UPSERT_CATEGORY_LINKS.format(categories=_LINK_TARGET_TITLES), batch.category_links_by_id
        )

    def get_contents_categories(self) -> list[str]:
        """Return the categories that Wikipedia:Contents/Categories and its subpages link to."""
        return self._fetch_column("SELECT category FROM contents_categories")

    def infer_switch(self, switch: str, known_templates: Iterable[str]) -> None:
        """Set `switch` on each page that contains it or one of `known_templates`, directly or through templates."""
        self._connection.execute("CREATE INDEX IF NOT EXISTS dependency_index ON template_dependencies (dependency)")
        switch_templates = {switch, *known_templates}
        frontier = list(switch_templates)
        while frontier:
            query = "SELECT template FROM template_dependencies WHERE dependency = ?"
            dependents = set(self._fetch_column(query, frontier.pop())) - switch_templates
            switch_templates |= dependents
            frontier += dependents
        rows = (
            (page_id, switch)
            for page_id, templates in self._connection.execute("SELECT page_id, templates FROM page_templates")
            if not switch_templates.isdisjoint(templates.split("|"))
        )
        self._connection.executemany("INSERT OR IGNORE INTO switches VALUES (?, ?)", rows)

    def get_hidden_categories(self) -> set[str]:
        query = "SELECT title FROM switches JOIN categories USING (page_id) WHERE switch = ?"
        return set(self._fetch_column(query, HIDDEN_CATEGORY_SWITCH))

    def build_category_graph(self) -> None:
        """Fill and index the `edges` table. Call this once, after the last `insert_batch`."""
        rows = self._connection.execute(
            "SELECT title, category_links.categories FROM categories JOIN category_links USING (page_id)"
        )
        edges = ((parent, child) for child, parents in rows for parent in _split_titles(parents))
        self._connection.executemany("INSERT INTO edges VALUES (?, ?)", edges)
        self._connection.execute("CREATE INDEX parent_index ON edges (parent)")
        self._connection.commit()

    def get_subcategories(self, category: str) -> list[str]:
        return self._fetch_column("SELECT child FROM edges WHERE parent = ?", category)

    def get_top_level_categories(self) -> list[str]:
        """Return up to 5 categories that have no parent, in descending order of subcategory count."""
        return self._fetch_column(
            "SELECT parent FROM edges WHERE parent NOT IN (SELECT child FROM edges)"
            " GROUP BY parent ORDER BY count(*) DESC, parent LIMIT 5"
        )

    def count_articles(self) -> int:
        return int(self._connection.execute(f"SELECT count(*) {_FROM_ARTICLES_CLAUSE}").fetchone()[0])

    def iterate_articles(self) -> Iterator[tuple[str, str, set[str]]]:
        """Yield (title, lead, categories) in page ID order, excluding disambiguation pages."""
        rows = self._connection.execute(f"SELECT title, lead, categories {_FROM_ARTICLES_CLAUSE} ORDER BY page_id")
        return ((title, lead, _split_titles(categories)) for title, lead, categories in rows)

    def _fetch_column(self, query: str, *parameters: str) -> list[str]:
        return [value for (value,) in self._connection.execute(query, parameters)]


def _split_titles(joined_titles: str) -> set[str]:
    return set(joined_titles.split("|")) - {""}
