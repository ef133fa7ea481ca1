"""Read a taxonomy from a file in any supported format."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from topicstream.files import tables
from topicstream.files.documents import load_json, load_yaml
from topicstream.files.label_tables import build_missing_header_error, count_known_columns, parse_label_table
from topicstream.files.outlines import NumberedLabel, parse_outline
from topicstream.files.skos import parse_concept_scheme
from topicstream.files.source import NumberedLine, Source, validate_utf8
from topicstream.files.workbooks import WORKBOOK_SUFFIXES, read_workbook_table
from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.taxonomy import Taxonomy, parse_taxonomy

_JSON_START = re.compile(r"""\s*(\{\s*["']|\[\s*["'{])""")
_YAML_LABELS_KEY = re.compile(r"^labels:", re.MULTILINE)
_CODE_FENCE = re.compile(r"\s*```\w*\s*")
_NO_LINE_NUMBER = 0


def read_taxonomy(path: Path | str) -> Taxonomy:
    """Read the taxonomy in the file `path`, or on standard input if `path` is `-`.

    For invalid content, raise a TopicstreamError that names the file and the line or field.
    """
    source = Source(Path(path))
    if source.suffix in WORKBOOK_SUFFIXES:
        return _build_taxonomy(source, parse_label_table(source, read_workbook_table(source, count_known_columns)))
    lines = _blank_code_fences(list(_read_lines(source)))
    text = "".join(line for _, line in lines)
    if not text.strip():
        raise source.build_error("is empty.")
    if source.suffix in (".yaml", ".yml"):
        return _parse_document(source, load_yaml(source, text))
    if source.suffix in (".json", ".jsonld") or _JSON_START.match(text):
        return _parse_document(source, load_json(source, text))
    if _YAML_LABELS_KEY.search(text):
        return _parse_document(source, load_yaml(source, text))
    return _build_taxonomy(source, _parse_table_or_outline(source, lines))


def _read_lines(source: Source) -> Iterator[NumberedLine]:
    """Yield the lines of `source`. Raise InvalidInputError if one is not UTF-8 or MAX_TAXONOMY_BYTES is exceeded."""
    char_count = 0
    for line_number, line in source.read_lines(limits.MAX_TAXONOMY_BYTES, partial(_raise_line_error, source)):
        char_count += len(line)
        if max(char_count, source.size_bytes or 0) > limits.MAX_TAXONOMY_BYTES:
            raise source.build_error(f"is larger than the limit of {limits.MAX_TAXONOMY_BYTES:,} bytes for a taxonomy.")
        try:
            yield line_number, validate_utf8(line)
        except InvalidInputError as error:
            _raise_line_error(source, line_number, str(error))


def _blank_code_fences(lines: list[NumberedLine]) -> list[NumberedLine]:
    """Blank the Markdown code fences that enclose `lines`, if any, which would otherwise be read as labels."""
    indices = [index for index, (_, line) in enumerate(lines) if line.strip()]
    if indices and all(_CODE_FENCE.fullmatch(lines[index][1]) for index in (indices[0], indices[-1])):
        for index in (indices[0], indices[-1]):
            lines[index] = lines[index][0], "\n"
    return lines


def _raise_line_error(source: Source, line_number: int, message: str) -> NoReturn:
    raise source.build_error(f"line {line_number}: {message}")


def _parse_table_or_outline(source: Source, lines: list[NumberedLine]) -> list[NumberedLabel]:
    """Parse `lines` as a table if they have a header, or else as an outline, which must have a single column."""
    on_error = partial(_raise_line_error, source)
    has_csv_suffix = source.suffix in tables.CSV_SUFFIXES
    header = tables.find_csv_header(lines[: tables.MAX_HEADER_LINE_NUMBER], count_known_columns)
    if header and (has_csv_suffix or _is_unambiguous_header(header)):
        return parse_label_table(source, tables.read_csv_table(source, header, iter(lines), on_error))
    non_blank_lines = [(line_number, line.strip()) for line_number, line in lines if line.strip()]
    if has_csv_suffix:
        for line_number, line in non_blank_lines:
            if any(len(tables.split_line(line, delimiter)) > 1 for delimiter in tables.DELIMITERS if delimiter in line):
                raise build_missing_header_error(source, line_number)
        rows = tables.read_csv_rows(source, iter(lines), on_error)
        return parse_outline((line_number, cells[0]) for line_number, cells in rows)
    first_line_number, first_line = non_blank_lines[0]
    if all("\t" in line for _, line in non_blank_lines):
        raise build_missing_header_error(source, first_line_number)
    if len(non_blank_lines) == 1 and re.search("[,;]", first_line):
        raise source.build_error("is a single line that contains delimiters. Put each label on a line of its own.")
    return parse_outline(lines)


def _is_unambiguous_header(header: tables.Header) -> bool:
    """Return whether `header` cannot be a label in a plain list, as `Tags, badges and pins` can."""
    has_name_among_columns = len(header.columns) > 1 and "name" in header.columns
    return header.known_column_count > 1 or header.delimiter == "\t" or has_name_among_columns


def _parse_document(source: Source, document: Any) -> Taxonomy:
    """Parse a JSON or YAML `document`: a taxonomy object, a list of labels or paths, or a SKOS concept scheme."""
    if isinstance(document, list) and all(isinstance(label, str) and label.strip() for label in document):
        return _build_taxonomy(source, parse_outline((_NO_LINE_NUMBER, label.strip()) for label in document))
    try:
        if isinstance(document, dict) and "conceptSet" in document:
            document = parse_concept_scheme(document)
        return parse_taxonomy({"labels": document} if isinstance(document, list) else document)
    except InvalidInputError as error:
        raise InvalidInputError(error.reason, f"{source.name}: {error}") from None


def _build_taxonomy(source: Source, labels: list[NumberedLabel]) -> Taxonomy:
    """Validate `labels`. In an error message, replace each `labels[index].` with that label's line number."""

    def format_location(match: re.Match[str]) -> str:
        line_number = labels[int(match[1])][0]
        return match[0] if line_number == _NO_LINE_NUMBER else f"line {line_number}, "

    try:
        return parse_taxonomy({"labels": [fields for _, fields in labels]})
    except InvalidInputError as error:
        message = re.sub(r"(?:^|(?<=; ))labels\[(\d+)\]\.", format_location, str(error))
        raise InvalidInputError(error.reason, f"{source.name}: {message}") from None
