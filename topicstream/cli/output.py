"""Writes topic events as a terminal table, JSON Lines or CSV."""

import codecs
import csv
import io
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, BinaryIO, override

import orjson
from rich.cells import cell_len, set_cell_size

from topicstream.cli.terminal import escape_control_characters
from topicstream.cli.topic_names import qualify_label_names, qualify_topic_names
from topicstream.schemas.taxonomy import Taxonomy

EventWithText = tuple[bytes, str | None]
"""A serialized topic event, and its input text if that is available."""

# Matches where a spreadsheet would parse a formula. If its delimiter is a semicolon, a cell also starts after each one.
_FORMULA_START = re.compile(r"(^|;)(?=\s*[=+\-@＝＋－＠])")


class OutputFormat(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


class EventWriter:
    """Writes JSON Lines. `write` flushes the stream, so that a pipe's reader receives the events immediately."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def write(self, events: Sequence[EventWithText]) -> None:
        if events:
            remaining = memoryview(self._render_events(events))
            while remaining:  # with PYTHONUNBUFFERED the stream is raw, and a write can be partial
                remaining = remaining[self._stream.write(remaining) :]
            self._stream.flush()

    def _render_events(self, events: Sequence[EventWithText]) -> bytes:
        return b"\n".join([event for event, _ in events]) + b"\n"


class _NamedTopicWriter(EventWriter):
    """Shows topics by name. Without the events' `taxonomy`, it tells equal names apart only within one event."""

    def __init__(self, stream: BinaryIO, taxonomy: Taxonomy | None) -> None:
        super().__init__(stream)
        self._qualified_names = qualify_label_names(taxonomy) if taxonomy else None

    def _format_names(self, topics: list[dict[str, Any]]) -> list[str]:
        names = qualify_topic_names(topics) if self._qualified_names is None else self._qualified_names
        return [names.get(topic["id"], topic["name"]) for topic in topics]


class _CsvWriter(_NamedTopicWriter):
    def __init__(self, stream: BinaryIO, taxonomy: Taxonomy | None) -> None:
        super().__init__(stream, taxonomy)
        stream.write(b"id,text,topics,scores,topic_ids,flags,taxonomy_version,model,confidences\r\n")

    @override
    def _render_events(self, events: Sequence[EventWithText]) -> bytes:
        buffer = io.StringIO()
        csv.writer(buffer).writerows(self._build_cells(orjson.loads(event), text or "") for event, text in events)
        return buffer.getvalue().encode()

    def _build_cells(self, event: dict[str, Any], text: str) -> list[str]:
        topics = event["topics"]
        cells = [
            event["id"],
            text,
            " | ".join(self._format_names(topics)),
            " | ".join([f"{topic['score']:.4f}" for topic in topics]),
            " | ".join([topic["id"] for topic in topics]),
            " | ".join(event["flags"]),
            event["taxonomy_version"],
            event["model"],
            " | ".join([f"{topic['confidence']:.4f}" for topic in topics if "confidence" in topic]),
        ]
        if self._stream.isatty():
            cells = [escape_control_characters(cell) for cell in cells]
        return [_FORMULA_START.sub(r"\1'", cell) if ";" in cell or not cell[:1].isalnum() else cell for cell in cells]


class _TableWriter(_NamedTopicWriter):
    """Computes the column widths from the first event, so that each row can be printed when it arrives."""

    _column_widths: dict[str, int] | None = None

    @override
    def _render_events(self, events: Sequence[EventWithText]) -> bytes:
        lines = []
        for event_json, text in events:
            event = orjson.loads(event_json)
            if self._column_widths is None:
                self._column_widths = _compute_column_widths(event, text)
                lines += _format_row({name: name for name in self._column_widths}, ["TOPICS"], self._column_widths)
            topics = list(map(_format_topic, self._format_names(event["topics"]), event["topics"])) or ["(none)"]
            cells = {"ID": event["id"], "TENANT": event.get("tenant") or "", "TEXT": (text or "")[:400]}
            lines += _format_row(cells, topics + [f"[{flag}]" for flag in event["flags"]], self._column_widths)
        return "".join(f"{line}\n" for line in lines).encode(sys.stdout.encoding, errors="replace")


def _format_topic(name: str, topic: dict[str, Any]) -> str:
    """Show the confidence of `topic`. Kafka may retain events from a release that published only the score."""
    return f"{name} {topic['confidence']:.2f}" if "confidence" in topic else f"{name} (score {topic['score']:.2f})"


def _compute_column_widths(event: dict[str, Any], text: str | None) -> dict[str, int]:
    widths = {"ID": min(max(cell_len(event["id"]) + 3, 6), 40)}
    if event.get("tenant"):
        widths["TENANT"] = min(max(cell_len(event["tenant"]) + 2, 10), 24)
    if text is not None:
        widths["TEXT"] = min(max(shutil.get_terminal_size().columns - sum(widths.values()) - 36, 16), 90)
    return widths


def _format_row(cells: dict[str, str], topics: list[str], column_widths: dict[str, int]) -> list[str]:
    """Return one line per item of `topics`. Only the first line shows `cells`."""
    prefix = "".join(f"{_format_cell(cells[name], width)}  " for name, width in column_widths.items())
    return [
        (" " * cell_len(prefix) if index else prefix) + escape_control_characters(topic)
        for index, topic in enumerate(topics)
    ]


def _format_cell(text: str, width: int) -> str:
    """Escape `text`, then pad or truncate it to `width` terminal cells."""
    text = escape_control_characters(text)
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


@contextmanager
def open_event_writer(
    output_format: OutputFormat | None = None, path: Path | None = None, taxonomy: Taxonomy | None = None
) -> Iterator[EventWriter]:
    """Yield a writer to `path`, or to standard output if `path` is None.

    `output_format` defaults to CSV for a `.csv` path, to a table on a terminal, and to JSON Lines otherwise.
    `taxonomy` is the taxonomy of every event, if that is known.
    """
    with ExitStack() as stack:
        sys.stdout.flush()
        stream = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
        if output_format is None and path and path.suffix.lower() == ".csv":
            output_format = OutputFormat.CSV
        if path and output_format is OutputFormat.CSV:
            stream.write(codecs.BOM_UTF8)  # Excel decodes a file as UTF-8 only if it has a byte order mark
        match output_format or (OutputFormat.TABLE if stream.isatty() else OutputFormat.JSONL):
            case OutputFormat.TABLE:
                yield _TableWriter(stream, taxonomy)
            case OutputFormat.CSV:
                yield _CsvWriter(stream, taxonomy)
            case OutputFormat.JSONL:
                yield EventWriter(stream)
