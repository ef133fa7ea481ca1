"""Parse a block of an SQL table dump into rows for the store. Columns are matched by name, as their order varies."""

import re
from itertools import groupby
from operator import itemgetter

from topicstream.training.wiki.dumps import Dump
from topicstream.training.wiki.site import CATEGORY_NAMESPACE
from topicstream.training.wiki.store import DISAMBIGUATION_SWITCH, HIDDEN_CATEGORY_SWITCH, RowBatch

_SQL_LITERAL = rb"'[^'\\]*+(?:\\.[^'\\]*+)*+'|[^,'()]++"
_SWITCH_BY_PROPERTY = {b"'disambiguation'": DISAMBIGUATION_SWITCH, b"'hiddencat'": HIDDEN_CATEGORY_SWITCH}
_CATEGORY_NAMESPACE_LITERAL = str(CATEGORY_NAMESPACE).encode()

_Row = tuple[bytes, ...]


def parse_table(dump: Dump, block: bytes) -> RowBatch:
    batch = RowBatch()
    match dump.kind:
        case "page":
            batch.categories = _select_categories(_parse_rows(dump, block, "page_id", "page_namespace", "page_title"))
        case "page_props":
            batch.switches = [
                (int(page_id), _SWITCH_BY_PROPERTY[name])
                for page_id, name in _parse_rows(dump, block, "pp_page", "pp_propname")
                if name in _SWITCH_BY_PROPERTY
            ]
        case "linktarget":
            batch.link_targets = _select_categories(_parse_rows(dump, block, "lt_id", "lt_namespace", "lt_title"))
        case "categorylinks":
            # Old dumps have the category's title, and new dumps its ID. Dumps from the migration have both columns.
            if b"`cl_to`" in dump.header:
                batch.category_links = [
                    (page_id, "|".join(map(_decode_title, titles)))
                    for page_id, titles in _group_by_page(_parse_rows(dump, block, "cl_from", "cl_to"))
                ]
            if b"`cl_target_id`" in dump.header:
                batch.category_links_by_id = [
                    (page_id, f"[{b','.join(target_ids).decode().lower()}]")
                    for page_id, target_ids in _group_by_page(_parse_rows(dump, block, "cl_from", "cl_target_id"))
                ]
    return batch


def _parse_rows(dump: Dump, block: bytes, *selected_columns: str) -> list[_Row]:
    """Return the SQL literals in `selected_columns` for each row of `block`."""
    columns = [name.decode() for name in re.findall(rb"\n\s*`(\w+)`", dump.header)]
    if missing_columns := set(selected_columns).difference(columns):
        raise ValueError(f"the table has no column {min(missing_columns)}")
    patterns = ((b"(%s)" if column in selected_columns else b"(?:%s)") % _SQL_LITERAL for column in columns)
    rows = re.findall(rb"\(" + b",".join(patterns) + rb"\)", block)
    if not rows and re.search(rb"VALUES\s*\(", block):
        raise ValueError(f"the rows do not have the {len(columns)} columns that CREATE TABLE declares")
    captured_columns = [column for column in columns if column in selected_columns]
    return list(map(itemgetter(*map(captured_columns.index, selected_columns)), rows))


def _select_categories(rows: list[_Row]) -> list[tuple[int, str]]:
    """Return (ID, title) for each (ID, namespace, title) in `rows` that is in the category namespace."""
    return [
        (int(row_id), _decode_title(title))
        for row_id, namespace, title in rows
        if namespace == _CATEGORY_NAMESPACE_LITERAL
    ]


def _group_by_page(rows: list[_Row]) -> list[tuple[int, list[bytes]]]:
    return [(int(page_id), [row[1] for row in group]) for page_id, group in groupby(rows, itemgetter(0))]


def _decode_title(literal: bytes) -> str:
    title = literal[1:-1].decode(errors="replace").replace("_", " ")
    return re.sub(r"\\(.)", r"\1", title) if "\\" in title else title
