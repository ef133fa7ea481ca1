"""Reads a benchmark's input texts."""

import sys
from pathlib import Path

from topicstream.files.source import Source
from topicstream.files.texts import read_rows


def read_texts(path: Path) -> list[str]:
    """Read the texts in `path`, in any format that `classify` accepts. Exit on the first invalid row."""

    def exit_with_error(line_number: int, message: str) -> None:
        sys.exit(f"{path}, line {line_number}: {message}")

    return [row.text for row in read_rows(Source(path), on_error=exit_with_error)]
