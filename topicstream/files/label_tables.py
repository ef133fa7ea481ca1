"""Parse labels from the rows of a CSV file, TSV file or workbook."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from topicstream.files.outlines import NumberedLabel, NumberedPath, build_labels_from_paths, parse_outline, split_path
from topicstream.files.source import Source
from topicstream.files.tables import Table
from topicstream.schemas.errors import InvalidInputError

_NAME_ALIASES = {
    alias
    for singular, plural in [("label", "labels"), ("topic", "topics"), ("category", "categories"), ("tag", "tags")]
    for alias in (singular, plural, f"{singular} name")
} | {"name", "path"}
_ALIASES_BY_FIELD = {
    "id": {"id", "unique id", "code", "label id", "topic id", "category id"},
    "parent": {"parent", "parent id", "parentid", "parent code", "parent name", "parent category", "parent topic"},
    "description": {"description", "definition"},
    "keywords": {"keywords", "keyword"},
    "examples": {"examples", "example"},
    "exclude": {"exclude", "excludes", "exclusion", "exclusions"},
    "threshold": {"threshold"},
    "fallback": {"fallback", "is fallback"},
}
_OPTIONAL_COLUMNS = set[str]().union(*_ALIASES_BY_FIELD.values())
_KNOWN_COLUMNS = _NAME_ALIASES | _OPTIONAL_COLUMNS
_TIER_COLUMN = re.compile(r"(tier|level) ?\d+|sub ?(category|topic)")
_MIN_TYPO_SIMILARITY = 0.8
# These resemble `exclude` or `fallback`, but are not misspellings.
_UNRELATED_COLUMNS = {"include", "included", "includes", "excluded", "callback"}
_SENTENCE_ENDINGS = (".", "?", "!")
_BOOLEAN_WORDS = {"true", "false", "yes", "no", "y", "n", "x", "1", "0"}


def count_known_columns(columns: Sequence[str]) -> int:
    """Count the `columns` that map to a label field. Return 0 if there is no name or tier column."""
    name_column_count = sum(column in _NAME_ALIASES or bool(_TIER_COLUMN.fullmatch(column)) for column in columns)
    return name_column_count + sum(column in _OPTIONAL_COLUMNS for column in columns) if name_column_count else 0


def parse_label_table(source: Source, table: Table) -> list[NumberedLabel]:
    """Parse a label from each row of `table`. A single column without a header is parsed as a plain list."""
    rows = [(line_number, [cell.replace("\xa0", " ").strip() for cell in cells]) for line_number, cells in table.rows]
    if not table.columns:
        for line_number, cells in rows:
            if any(cells[1:]):
                raise build_missing_header_error(source, line_number)
        return parse_outline((line_number, cells[0]) for line_number, cells in rows)
    _reject_misspelled_columns(source, table)
    indices_by_field = {
        field: index
        for field, aliases in _ALIASES_BY_FIELD.items()
        if (index := table.find_column_index(source, aliases)) is not None
    }
    has_parent_column = "parent" in indices_by_field
    name_indices = _find_name_column_indices(source, table, has_parent_column=has_parent_column)
    paths: list[NumberedPath] = []
    for line_number, cells in rows:
        if any(cells[len(table.columns) :]):
            raise source.build_error(
                f"line {line_number} has more cells than the header. Quote a cell that contains the delimiter."
            )
        cells += [""] * len(table.columns)
        fields = {field: _parse_cell(field, cells[index]) for field, index in indices_by_field.items() if cells[index]}
        if "exclude" in fields and cells[indices_by_field["exclude"]].lower() in _BOOLEAN_WORDS:
            raise source.build_error(
                f"line {line_number}, exclude: {fields['exclude'][0]!r} is a flag, but this column lists phrases that "
                "do not belong under the label. Rename the column."
            )
        names = [cells[index] for index in name_indices]
        if not any(names):
            raise source.build_error(f"line {line_number} has no name.")
        if len(name_indices) > 1:
            # Merged cells are exported as blanks, so leading blank tiers take their names from the previous row.
            first_tier_index = next(index for index, name in enumerate(names) if name)
            inherited_names = paths[-1][1][:first_tier_index] if paths else ()
            path = (*inherited_names, *filter(None, names))
        else:
            path = (names[0],) if has_parent_column else split_path(names[0])
        paths.append((line_number, path, fields))
    labels = build_labels_from_paths(paths)
    _resolve_parent_names(source, labels)
    return labels


def build_missing_header_error(source: Source, line_number: int) -> InvalidInputError:
    return source.build_error(
        f"line {line_number} has several cells, but there is no header with a column called name. "
        "Other columns may be id, parent and description."
    )


def _reject_misspelled_columns(source: Source, table: Table) -> None:
    """Raise InvalidInputError for an unknown column that resembles a label field, because it would be ignored."""
    for column in table.columns:
        if column not in _KNOWN_COLUMNS | _UNRELATED_COLUMNS and (
            matches := difflib.get_close_matches(column, _ALIASES_BY_FIELD, 1, _MIN_TYPO_SIMILARITY)
        ):
            raise source.build_error(
                f"has a column {column!r}, which may be a misspelling of {matches[0]!r}. Correct or rename it."
            )


def _find_name_column_indices(source: Source, table: Table, *, has_parent_column: bool) -> list[int]:
    """Return the index of the name column, or one index for each tier of the hierarchy."""
    tier_indices = [index for index, column in enumerate(table.columns) if _TIER_COLUMN.fullmatch(column)]
    preferred_columns = ["name", "path"] if has_parent_column else ["path", "name"]
    aliases = next(({column} for column in preferred_columns if column in table.columns), _NAME_ALIASES)
    name_index = table.find_column_index(source, aliases)
    if name_index is None:
        return tier_indices
    if tier_indices and not has_parent_column and table.columns[name_index] != "path":
        # In `Category,Subcategory` the name column is the first tier.
        is_first_tier = table.columns[tier_indices[0]].startswith("sub") and name_index < tier_indices[0]
        return [name_index, *tier_indices] if is_first_tier else tier_indices
    return [name_index]


def _parse_cell(field: str, cell: str) -> Any:
    if field in ("keywords", "examples"):
        return _split_cell(cell, "[,;|\n]" if field == "keywords" else "[|\n]")
    if field == "exclude":
        # A sentence is one example text, and any other entry is a list of phrases.
        entries = _split_cell(cell, "[|\n]")
        return [
            exclusion
            for entry in entries
            for exclusion in ([entry] if entry.endswith(_SENTENCE_ENDINGS) else _split_cell(entry, "[,;]"))
        ]
    if field == "fallback" and cell.lower() == "x":  # Taxonomy's validation converts yes, no, true, false, 1 and 0
        return True
    if field == "threshold":
        with suppress(ValueError):  # Taxonomy's validation then rejects the string and names the field
            return float(cell.replace(",", "."))
    return cell


def _split_cell(cell: str, separator_pattern: str) -> list[str]:
    return [part.strip() for part in re.split(separator_pattern, cell) if part.strip()]


def _resolve_parent_names(source: Source, labels: list[NumberedLabel]) -> None:
    """Replace, in place, each parent that is a label's name and not an id with that label's id."""
    ids = {fields["id"] for _, fields in labels}
    ids_by_name = defaultdict(list)
    for _, fields in labels:
        ids_by_name[fields["name"]].append(fields["id"])
    for line_number, fields in labels:
        parent = fields.get("parent")
        if parent is None or parent in ids:
            continue
        if len(ids_by_name[parent]) > 1:
            raise source.build_error(f"line {line_number}: several labels are named {parent!r}. Use the parent's id.")
        if ids_by_name[parent]:
            fields["parent"] = ids_by_name[parent][0]
