"""Terminal output. Control characters in user text are escaped, so that the terminal does not interpret them."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

# C0 and C1 controls, line and paragraph separators, bidirectional formatting characters, and surrogates.
_UNSAFE_CHARACTER = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Replace tabs and line breaks in `text` with spaces, and other unsafe characters with backslash escapes.

    Markup is not escaped, so disable markup when printing the result with rich.
    """
    return _UNSAFE_CHARACTER.sub(lambda match: " " if match[0] in "\t\n\r" else ascii(match[0])[1:-1], text)


def print_status(message: str) -> None:
    """Print `message` as one escaped line on standard error. Standard output is reserved for results."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int) -> str:
    """Left-align the first `text_column_count` columns and right-align the others.

    rich's Table is not used because it truncates numbers to fit the terminal.
    """
    cells = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad_cell(column_index: int, cell: str) -> str:
        padding = " " * (widths[column_index] - cell_len(cell))
        return cell + padding if column_index < text_column_count else padding + cell

    return "\n".join("  ".join(pad_cell(index, cell) for index, cell in enumerate(row)).rstrip() for row in cells)
