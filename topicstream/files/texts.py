"""Stream rows of text from JSON Lines, a table or plain lines."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import chain, count, islice
from typing import Any

import msgspec

from topicstream.files import tables
from topicstream.files.source import ErrorHandler, NumberedLine, Source, validate_utf8
from topicstream.files.workbooks import WORKBOOK_SUFFIXES, read_workbook_table
from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import parse_identifier
from topicstream.schemas.serde.json import RAW_NULL, create_object_decoder, decode_field, decode_json, to_fragment

_RowFields = tuple[str, Any, Any, list[str] | None, Any]
"""A row's text, id, tenant, labels and metadata before validation."""

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_JSON_OBJECT_START = re.compile(r"""\s*\{\s*["'}]""")
# The first line of a JSON array of objects or strings, or of a pretty-printed object.
_JSON_DOCUMENT_START = re.compile(r"""\s*(\[\s*(\{\s*"|"[^"]*"\s*(,|\]\s*$)|\{?\s*$)|\{\s*$)""")
_JSON_LINE_DECODER = create_object_decoder(dict[str, msgspec.Raw])
_OPTIONAL_COLUMNS = {"id", "tenant", "labels", "label"}
_COMMON_COLUMNS = _OPTIONAL_COLUMNS | {"body", "content", "description", "headline", "message", "title", "url"}


class TextFormat(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    LINES = "lines"


@dataclass(slots=True)
class Row:
    line_number: int
    id: str
    text: str
    tenant: str | None = None
    labels: list[str] | None = None
    metadata: Any = None


def read_rows(
    source: Source,
    *,
    text_column: str | None = None,
    input_format: TextFormat | None = None,
    on_error: ErrorHandler,
) -> Iterator[Row]:
    """Yield the valid rows of `source`, and report each invalid row to `on_error`.

    A row's default id is its row number, which counts invalid rows too. Raise InvalidInputError if the file, or the
    rest of it, cannot be parsed.
    """
    yield from _RowReader(source, text_column, on_error).read_rows(input_format)


class _RowReader:
    def __init__(self, source: Source, text_column: str | None, on_error: ErrorHandler) -> None:
        self._source = source
        self._has_explicit_text_column = text_column is not None
        self._text_column = text_column or "text"
        self._normalized_text_column = tables.normalize_column_name(self._text_column)
        self._on_error = on_error
        self._row_numbers = count(1)

    def read_rows(self, input_format: TextFormat | None) -> Iterator[Row]:
        source = self._source
        if input_format is None and source.suffix in WORKBOOK_SUFFIXES:
            return self._parse_table(read_workbook_table(source, self._count_known_columns), check_cell_count=False)
        remaining_lines = source.read_lines(limits.MAX_EVENT_BYTES, self._skip_row)
        first_lines = self._read_first_lines(remaining_lines)
        non_blank_lines = [line for line in first_lines if line[1].strip()]
        if not non_blank_lines:
            return iter([])
        first_line = non_blank_lines[0]
        input_format = input_format or self._detect_format(first_lines, first_line)
        if input_format is TextFormat.CSV:
            if not self._find_header(first_lines):  # on a pipe, the header may not have arrived yet
                first_lines += islice(remaining_lines, max(0, tables.MAX_HEADER_LINE_NUMBER - len(first_lines)))
            if not (header := self._find_header(first_lines)):
                raise self._build_missing_column_error(first_line[1])
            table = tables.read_csv_table(source, header, chain(first_lines, remaining_lines), self._skip_row)
            return self._parse_table(table, check_cell_count=True)
        lines = (line for line in chain(first_lines, remaining_lines) if not line[1].isspace())
        if input_format is TextFormat.LINES:
            return self._validate_rows(lines, lambda line: (line.strip(), None, None, None, None))
        if _JSON_DOCUMENT_START.match(first_line[1]):
            raise source.build_error(
                "is one JSON document, not one object per line. For an array, use: jq -c '.[]' FILE"
            )
        return self._validate_rows(lines, self._parse_json_line)

    def _read_first_lines(self, lines: Iterator[NumberedLine]) -> list[NumberedLine]:
        """Read the lines that may contain a header. On a pipe, block only until the first non-blank line."""
        first_lines = []
        has_content = False
        for line_number, line in lines:
            first_lines.append((line_number, line))
            has_content = has_content or not line.isspace()
            would_block = self._source.size_bytes is None and line_number >= self._source.buffered_line_count
            if has_content and (would_block or len(first_lines) >= tables.MAX_HEADER_LINE_NUMBER):
                break
        return first_lines

    def _detect_format(self, first_lines: list[NumberedLine], first_non_blank_line: NumberedLine) -> TextFormat:
        """Choose the format by the suffix, or else by `first_lines`. Raise InvalidInputError if they are ambiguous."""
        source = self._source
        first_line_number, first_line = first_non_blank_line
        if source.suffix in tables.CSV_SUFFIXES:
            return TextFormat.CSV
        if (
            source.suffix in _JSON_SUFFIXES
            or _JSON_OBJECT_START.match(first_line)
            or _JSON_DOCUMENT_START.match(first_line)
        ):
            return TextFormat.JSONL
        header = self._find_header(first_lines)
        if self._has_explicit_text_column or (header and header.known_column_count > 1):
            return TextFormat.CSV
        # A sentence such as "Call, text, or write" also has one known name, so ignore delimiters before a space.
        header = self._find_header([(line_number, re.sub("[,;|] +", " ", line)) for line_number, line in first_lines])
        if header and header.line_number == first_line_number:
            return TextFormat.CSV
        if header and len(header.columns) > 1:
            raise source.build_error(
                f"may be a table with its header on line {header.line_number}. Pass --input-format csv or lines."
            )
        columns = re.split(r"[\t,;|](?! )", first_line.replace('"', ""))
        if len(columns) > 1 and _COMMON_COLUMNS.intersection(map(tables.normalize_column_name, columns)):
            raise self._build_missing_column_error(first_line)
        for line_number, line in first_lines:
            if _JSON_OBJECT_START.match(line) and '"text"' in line:
                raise source.build_error(
                    f"line {line_number} is a JSON object, unlike the first line. Pass --input-format jsonl or lines."
                )
        return TextFormat.LINES

    def _find_header(self, lines: list[NumberedLine]) -> tables.Header | None:
        return tables.find_csv_header(lines, self._count_known_columns)

    def _count_known_columns(self, columns: Sequence[str]) -> int:
        return 1 + len(_OPTIONAL_COLUMNS.intersection(columns)) if self._normalized_text_column in columns else 0

    def _build_missing_column_error(self, first_row: str) -> InvalidInputError:
        return self._source.build_error(
            f"has no column named {self._text_column!r}; its first row is {first_row.strip()[:200]!r}. "
            "Name the column with --text-column, or read each line as a text with --input-format lines."
        )

    def _parse_table(self, table: tables.Table, *, check_cell_count: bool) -> Iterator[Row]:
        """Parse `table`. With `check_cell_count`, reject a row that has extra cells or ends before the text column."""
        find_column_index = partial(table.find_column_index, self._source)
        text_index = find_column_index({self._normalized_text_column})
        if text_index is None:
            if first_row := next(table.rows, None):
                raise self._build_missing_column_error(",".join(first_row[1]))
            return iter([])
        labels_column = "labels" if "labels" in table.columns else "label"
        column_indices = [text_index, *(find_column_index({name}) for name in ("id", "tenant", labels_column))]
        column_count = len(table.columns)

        def parse_cells(cells: list[str]) -> _RowFields:
            cell_count = len(cells)
            # Extra blank cells are accepted only if the text is in the last column: otherwise they may be shifted.
            if (
                check_cell_count
                and cell_count > column_count
                and (text_index < column_count - 1 or any(map(str.strip, cells[column_count:])))
            ):
                raise InvalidInputError(
                    "invalid_event",
                    f"The row has {cell_count} cells and the header {column_count}. "
                    "Quote a text that contains the delimiter.",
                )
            if check_cell_count and cell_count <= text_index:
                raise InvalidInputError(
                    "invalid_event", f"The row has only {cell_count} of the header's {column_count} cells."
                )
            text, row_id, tenant, labels_cell = [
                validate_utf8(cells[index].strip()) if index is not None and index < cell_count else ""
                for index in column_indices
            ]
            labels = (
                [label.strip() for label in re.split("[;|]", labels_cell) if label.strip()] if labels_cell else None
            )
            return text, row_id or None, tenant or None, labels, None

        return self._validate_rows(table.rows, parse_cells)

    def _parse_json_line(self, line: str) -> _RowFields:
        record = decode_json(line.encode(errors="surrogateescape"), limits.MAX_EVENT_BYTES, _JSON_LINE_DECODER)
        if not isinstance(record, dict):
            raise InvalidInputError("invalid_event", "The line is not a JSON object.")
        text = decode_field(record.get(self._text_column))
        if text is None:
            record = {tables.normalize_column_name(name): value for name, value in record.items()}
            text = decode_field(record.get(self._normalized_text_column))
        if type(text) is not str:  # isinstance would accept a FloatLiteral
            raise InvalidInputError(
                "invalid_event", f"The field {self._text_column} is missing or is not a string. See --text-column."
            )
        labels = decode_field(record.get("labels", record.get("label")))
        if labels is not None:
            labels = [str(label) for label in (labels if isinstance(labels, list) else [labels])]
        metadata = to_fragment(record.get("metadata", RAW_NULL))
        return text, decode_field(record.get("id")), decode_field(record.get("tenant")), labels, metadata

    def _validate_rows[T](
        self, records: Iterable[tuple[int, T]], parse_record: Callable[[T], _RowFields]
    ) -> Iterator[Row]:
        for line_number, record in records:
            try:
                text, row_id, tenant, labels, metadata = parse_record(record)
                if not validate_utf8(text) or text.isspace():
                    raise InvalidInputError("empty_text", "The text is empty.")
                row_id = None if row_id is None else parse_identifier("id", row_id, limits.MAX_ID_CHARS)
                tenant = None if tenant is None else parse_identifier("tenant", tenant, limits.MAX_TENANT_CHARS)
            except InvalidInputError as error:
                self._skip_row(line_number, str(error))
            else:
                row_number = next(self._row_numbers)
                yield Row(line_number, row_id or str(row_number), text, tenant, labels, metadata)

    def _skip_row(self, line_number: int, message: str) -> None:
        next(self._row_numbers)
        self._on_error(line_number, message)
