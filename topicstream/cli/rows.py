"""Opens a command's input file, with a progress bar and error reporting for invalid rows."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from topicstream.cli.progress import ProgressBar, ProgressState
from topicstream.cli.terminal import print_status
from topicstream.files.source import Source
from topicstream.files.texts import Row, TextFormat, read_rows
from topicstream.schemas.errors import InvalidInputError, TopicstreamError


@contextmanager
def open_rows(
    path: Path | None,
    text_column: str | None = None,
    input_format: TextFormat | None = None,
    *,
    on_wait: Callable[[], None] | None = None,
    show_progress: bool = True,
    fail_on_invalid_rows: bool = True,
) -> Iterator[Iterator[Row]]:
    """Yield an iterator over the valid rows of `path`, and print an error for each invalid row.

    The exception for invalid rows, or for a file that is corrupt after its first valid row, is raised only when the
    `with` block exits, so that the caller processes every valid row. `on_wait` is called before a read blocks.
    """
    source = Source(path, on_wait)
    is_interactive = source.path is None and sys.stdin.isatty()
    if is_interactive:
        print_status("Enter one text per line. Press Ctrl-D to finish.")
    valid_count = invalid_count = 0
    file_error: InvalidInputError | None = None

    def report_invalid_row(line_number: int, message: str) -> None:
        nonlocal invalid_count
        invalid_count += 1
        print_status(f"{source.name}, line {line_number}: {message}")

    def read_valid_rows() -> Iterator[Row]:
        nonlocal valid_count, file_error
        try:
            for row in read_rows(
                source, text_column=text_column, input_format=input_format, on_error=report_invalid_row
            ):
                valid_count += 1
                yield row
        except InvalidInputError as error:
            if not valid_count:
                raise
            file_error = error
        if not valid_count and not invalid_count:
            print_status(f"{source.name} contains no texts.")

    def get_progress_state() -> ProgressState:
        return source.bytes_read, source.size_bytes if source.bytes_read else None, f"{valid_count:,} rows"

    with ProgressBar("", enabled=show_progress and not is_interactive, get_state=get_progress_state):
        yield read_valid_rows()
    if file_error:
        raise file_error
    if invalid_count and fail_on_invalid_rows:
        raise TopicstreamError(
            f"{invalid_count:,} of {valid_count + invalid_count:,} rows could not be read. See the errors above."
        )


def validate_stdin_usage(texts_path: Path | None, taxonomy_path: Path | None) -> None:
    """Raise TopicstreamError if both paths are `-`."""
    if str(texts_path) == str(taxonomy_path) == "-":
        raise TopicstreamError("Standard input can provide the texts or the taxonomy, not both. Pass a file for one.")


def validate_output_path(output_path: Path, *input_paths: Path | None) -> None:
    """Raise TopicstreamError if `output_path` is one of `input_paths`, or is redirected to the input path `-`."""
    for path in filter(None, input_paths):
        path = Path("/dev/stdin") if str(path) == "-" else path
        if output_path.is_file() and path.exists() and output_path.samefile(path):
            raise TopicstreamError(f"--out would overwrite the input file {output_path}. Use a different path.")
