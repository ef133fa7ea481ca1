"""Find a table's header, and parse the rows of CSV and TSV files."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from topicstream.files.source import ErrorHandler, NumberedLine, Source
from topicstream.schemas import limits

CSV_SUFFIXES = {".csv", ".tsv", ".tab"}
DELIMITERS = "\t,;|"
MAX_HEADER_LINE_NUMBER = 20

_NO_DELIMITER = "\x1f"  # for a single-column table, whose unquoted commas are part of the text
_MAX_HEADER_CHARS = 2**16  # below csv's default field size limit
_QUOTING_MESSAGE = 'A quotation mark is not closed, or text follows it. Inside quotes, write " as "".'

NumberedRow = tuple[int, list[str]]
ColumnCounter = Callable[[Sequence[str]], int]
"""Counts the known names among normalized column names. Returns 0 if a required column is missing."""


class Header(NamedTuple):
    known_column_count: int
    line_number: int
    columns: list[str]
    delimiter: str = _NO_DELIMITER


@dataclass
class Table:
    """Normalized column names, which are empty if there is no header, and the non-blank rows below them."""

    columns: list[str]
    rows: Iterator[NumberedRow]

    def find_column_index(self, source: Source, aliases: Collection[str]) -> int | None:
        """Return the index of the column whose name is in `aliases`. Raise InvalidInputError if there are several."""
        indices = [index for index, column in enumerate(self.columns) if column in aliases]
        if len(indices) > 1:
            duplicates = " and ".join(repr(self.columns[index]) for index in indices)
            raise source.build_error(f"has the columns {duplicates} for the same field. Rename or remove one.")
        return indices[0] if indices else None


def normalize_column_name(name: str) -> str:
    """Normalize the case and word separators of `name`: `Parent_ID ` becomes `parent id`."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def split_line(line: str, delimiter: str) -> list[str]:
    """Split the first _MAX_HEADER_CHARS characters of `line` into cells, ignoring quoting errors."""
    return next(csv.reader([line[:_MAX_HEADER_CHARS]], delimiter=delimiter, skipinitialspace=True), [])


def find_csv_header(lines: Sequence[NumberedLine], count_known_columns: ColumnCounter) -> Header | None:
    """Find the line and the delimiter that give the most known column names."""
    headers = []
    for delimiter in DELIMITERS:
        rows = [(line_number, split_line(line, delimiter)) for line_number, line in lines]
        if header := find_header(rows, count_known_columns):
            headers.append(header._replace(delimiter=delimiter if len(header.columns) > 1 else _NO_DELIMITER))
    return max(headers, key=lambda header: (header.known_column_count, len(header.columns)), default=None)


def find_header(rows: Sequence[NumberedRow], count_known_columns: ColumnCounter) -> Header | None:
    """Find the row with the most known column names. The rows above it are a title."""
    headers = []
    max_preceding_width = 0
    for line_number, cells in rows:
        columns = [normalize_column_name(cell) for cell in cells]
        width = sum(map(bool, columns))
        known_column_count = count_known_columns(columns)
        # A single known name may be a data cell, such as "text", so its row must be wider than the rows above it.
        if known_column_count > 1 or (known_column_count and width > max_preceding_width):
            headers.append(Header(known_column_count, line_number, columns))
        max_preceding_width = max(max_preceding_width, width) if width else 0
    return max(headers, key=lambda header: header.known_column_count, default=None)


def read_csv_table(source: Source, header: Header, lines: Iterator[NumberedLine], on_error: ErrorHandler) -> Table:
    """Return a table that lazily parses the `lines` below `header`."""
    data_lines = (line for line in lines if line[0] > header.line_number)
    return Table(header.columns, read_csv_rows(source, data_lines, on_error, header.delimiter, len(header.columns)))


def read_csv_rows(
    source: Source,
    lines: Iterator[NumberedLine],
    on_error: ErrorHandler,
    delimiter: str = _NO_DELIMITER,
    column_count: int = 1,
) -> Iterator[NumberedRow]:
    """Parse `lines` as strict CSV, and yield the rows that are not blank.

    A quoting error within one line goes to `on_error`. One that spans lines raises InvalidInputError, because the
    start of the next row is then unknown.
    """
    row_lines: list[NumberedLine] = []

    def record_lines() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line[1]

    reader = csv.reader(record_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        row_lines.clear()
        try:
            cells = _read_cells(reader)
        except csv.Error:
            line_number, first_line = row_lines[0]
            if len(row_lines) > 1:
                raise source.build_error(f"line {line_number}: {_QUOTING_MESSAGE} Later rows were not read.") from None
            if delimiter != "\t":
                on_error(line_number, _QUOTING_MESSAGE)
                continue
            cells = first_line.split("\t")  # standard TSV has no quoting, so a text may start with a quotation mark
        if cells is None:
            return
        line_number = row_lines[0][0]
        if len(row_lines) > 1 and len(cells) > column_count:
            raise source.build_error(
                f"line {line_number}: The row continues to line {row_lines[-1][0]} and has {len(cells)} cells, but "
                f"the header has {column_count}. Check its quotation marks. Later rows were not read."
            )
        if len(row_lines) > 1 and delimiter == "\t" and _is_ambiguous_tsv_row(row_lines, cells):
            raise source.build_error(
                f"line {line_number}: A quoted cell contains tabs and line breaks, so it may be several rows. "
                "Save the file as CSV. Later rows were not read."
            )
        if any(map(str.strip, cells)):
            yield line_number, cells


def _is_ambiguous_tsv_row(row_lines: list[NumberedLine], cells: list[str]) -> bool:
    """Return whether `row_lines` could also be complete rows of unquoted TSV, between two unrelated quotation marks."""
    tab_counts = {line.count("\t") for _, line in row_lines if line.strip()}
    return len(tab_counts) == 1 and any("\t" in cell for cell in cells)


def _read_cells(reader: Iterator[list[str]]) -> list[str] | None:
    """Read the next row, or None at the end. The field size limit is process-wide, so it is restored afterwards."""
    previous_limit = csv.field_size_limit(limits.MAX_EVENT_BYTES)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(previous_limit)
