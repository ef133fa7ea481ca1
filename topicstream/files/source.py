"""Read a file or standard input as numbered lines of UTF-8 text."""

import gzip
import io
import select
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, cast

from topicstream.schemas.errors import InvalidInputError

NumberedLine = tuple[int, str]
ErrorHandler = Callable[[int, str], None]
"""Receives the line number of an invalid row and the error message."""

_CHUNK_BYTES = 2**16
_READ_TIMEOUT_SECONDS = 0.02


class Source:
    """An input file, or standard input if `path` is None or `-`.

    `on_wait` is called before a read blocks on a pipe or terminal, so that the caller can flush its pending rows.
    """

    def __init__(self, path: Path | None, on_wait: Callable[[], None] | None = None) -> None:
        self.path = None if path is None or str(path) == "-" else Path(path)
        self.name = str(self.path or "Standard input")
        if self.path is None and sys.stdin is None:
            raise self.build_error("is closed. Pass a file path.")
        self._is_gzip = self.name.lower().endswith(".gz")
        self.suffix = Path(self.name.lower().removesuffix(".gz")).suffix
        self.size_bytes = self.path.stat().st_size if self.path and self.path.is_file() else None
        self.bytes_read = 0
        self.buffered_line_count = 0
        """The number of lines in the first chunk, which can be read without blocking."""
        self._on_wait = on_wait
        self._read_deadline = 0.0

    def build_error(self, message: str) -> InvalidInputError:
        """Build an invalid_file error whose message is this source's name followed by `message`."""
        return InvalidInputError("invalid_file", f"{self.name} {message}")

    def read_lines(self, max_chars: int, on_error: ErrorHandler) -> Iterator[NumberedLine]:
        """Yield each line with its line ending as `\\n`. Report lines longer than `max_chars` to `on_error`.

        After the first line, invalid bytes are kept as surrogates for `validate_utf8`, so that the caller can reject a
        whole row even if it spans several lines.
        """
        if self.suffix == ".pdf":  # unlike other binary formats, PDF starts with a line of ASCII text
            raise self.build_error("is a PDF file, not UTF-8 text. Export its text first.")
        with ExitStack() as stack:
            file = stack.enter_context(self.path.open("rb")) if self.path else sys.stdin.buffer
            read_chunk = partial(self._read_chunk, cast(io.BufferedReader, file))
            buffered = io.BufferedReader(_CallbackStream(read_chunk), _CHUNK_BYTES)
            binary = gzip.GzipFile(fileobj=buffered) if self._is_gzip else buffered
            text = stack.enter_context(io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape"))
            line_number = 0
            try:
                self.buffered_line_count = binary.peek(_CHUNK_BYTES).count(b"\n")
                while line := text.readline(max_chars + 1):
                    line_number += 1
                    # ASCII text in UTF-16 is valid UTF-8, with a NUL beside each character.
                    if line_number == 1 and ("\0" in line or not _is_utf8(line)):
                        raise self.build_error(
                            "line 1 is not UTF-8 text. If the file is UTF-16 or another format, save it as UTF-8."
                        )
                    if len(line) > max_chars:
                        while line and not line.endswith("\n"):
                            line = text.readline(max_chars)
                        on_error(line_number, f"The line is longer than the limit of {max_chars:,} characters.")
                    else:
                        yield line_number, line
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise self.build_error(f"is not a complete gzip file: {error}.") from None

    def _read_chunk(self, file: io.BufferedReader, max_bytes: int) -> bytes:
        if self._on_wait and not self._is_readable_before_deadline(file):
            self._on_wait()
            self._read_deadline = time.monotonic() + _READ_TIMEOUT_SECONDS
        chunk = file.read1(max_bytes)
        self.bytes_read += len(chunk)
        return chunk

    def _is_readable_before_deadline(self, file: io.BufferedReader) -> bool:
        """Return whether `file` becomes readable within _READ_TIMEOUT_SECONDS of the last `on_wait` call.

        The timeout keeps batches from a fast pipe large. Measuring it from the last call, not from the last read,
        bounds the latency of a slow pipe.
        """
        if file.seekable() and not file.isatty():
            return True
        return bool(select.select([file], [], [], max(0, self._read_deadline - time.monotonic()))[0])


def validate_utf8(text: str) -> str:
    """Return `text`, or raise InvalidInputError if it has surrogates, which stand for bytes that are not UTF-8."""
    if not text.isascii() and not _is_utf8(text):
        raise InvalidInputError("invalid_encoding", "The text is not UTF-8. Save the file as UTF-8.")
    return text


def _is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


class _CallbackStream(io.RawIOBase):
    """A raw binary stream that gets its bytes from `read_chunk(max_bytes)`."""

    def __init__(self, read_chunk: Callable[[int], bytes]) -> None:
        self._read_chunk = read_chunk

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._read_chunk(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
