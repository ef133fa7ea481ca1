"""Read a table from an xlsx workbook."""

import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from topicstream.files.source import Source
from topicstream.files.tables import MAX_HEADER_LINE_NUMBER, ColumnCounter, NumberedRow, Table, find_header

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}

_PARSE_ERRORS = (zipfile.BadZipFile, KeyError, SyntaxError, ValueError)  # XML parsers raise SyntaxError subclasses


def read_workbook_table(source: Source, count_known_columns: ColumnCounter) -> Table:
    """Read the only visible sheet that has a header. If none has, return the first non-empty sheet without columns."""
    tables_by_title = {}
    headerless_table = None
    for title, rows in _read_visible_sheets(source):
        first_rows = list(islice(rows, MAX_HEADER_LINE_NUMBER))
        if header := find_header(first_rows, count_known_columns):
            data_rows = chain(first_rows[header.line_number :], rows)
            tables_by_title[title] = Table(header.columns, _skip_blank_rows(data_rows))
        elif headerless_table is None and any(_skip_blank_rows(first_rows)):
            headerless_table = Table([], _skip_blank_rows(chain(first_rows, rows)))
    if len(tables_by_title) > 1:
        raise source.build_error(f"has a table on each of the sheets {', '.join(tables_by_title)}. Hide all but one.")
    return next(iter(tables_by_title.values()), headerless_table or Table([], iter([])))


def _skip_blank_rows(rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
    return (row for row in rows if any(map(str.strip, row[1])))


def _read_visible_sheets(source: Source) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
    """Yield each visible sheet's title and rows."""
    import openpyxl

    if source.path is None:
        raise source.build_error("cannot be read as a workbook. Pass a file path.")
    parse_error = source.build_error("is not a readable xlsx workbook. Save it again as xlsx or CSV, with no password.")

    def convert_rows(rows: Iterator[tuple[object, ...]]) -> Iterator[NumberedRow]:
        try:
            for row_number, values in enumerate(rows, 1):
                yield row_number, ["" if value is None else str(value) for value in values]
        except _PARSE_ERRORS:
            raise parse_error from None

    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # openpyxl warns about unused styles
            workbook = openpyxl.load_workbook(source.path, read_only=True, data_only=True)
    except _PARSE_ERRORS:
        raise parse_error from None
    for sheet in workbook.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some programs store wrong dimensions, and openpyxl drops the rows beyond them
            yield sheet.title, convert_rows(sheet.iter_rows(values_only=True))
