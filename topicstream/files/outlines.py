"""Parse labels from a plain list, an indented outline or `A > B > C` paths."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from topicstream.files.source import NumberedLine

LabelPath = tuple[str, ...]
NumberedLabel = tuple[int, dict[str, Any]]
"""A line number, and the fields of the label on that line."""
NumberedPath = tuple[int, LabelPath, dict[str, Any]]
"""A line number, the label's path of names, and its other fields."""

_COMMENT = re.compile(r"#(\s|$)|```")
_BULLET = re.compile(r"^[-*•]\s+")
_ID_AND_PATH = re.compile(r"(\d+) - (.+)")
_MIN_INDENT_STEP = 2  # a single leading space is treated as a typo, not as a level


def parse_outline(lines: Iterable[NumberedLine]) -> list[NumberedLabel]:
    """Parse one label from each of `lines` that is neither blank nor a comment."""
    expanded_lines = ((line_number, line.replace("\xa0", " ").expandtabs(4)) for line_number, line in lines)
    label_lines = [
        (line_number, line) for line_number, line in expanded_lines if line.strip() and not _COMMENT.match(line)
    ]
    # "1990 - 1999" is a name. A leading number is an id only if every line has one and the file contains a path.
    has_paths = any(">" in line for _, line in label_lines)
    has_ids = has_paths and all(_ID_AND_PATH.match(line.strip()) for _, line in label_lines)
    paths = []
    ancestors: list[tuple[int, LabelPath]] = []  # a stack of (indent, path)
    for line_number, line in label_lines:
        indent = len(line) - len(line.lstrip())
        while ancestors and indent - ancestors[-1][0] < _MIN_INDENT_STEP:
            ancestors.pop()
        name, fields = _BULLET.sub("", line.strip()), {}
        if has_ids:
            fields["id"], name = name.split(" - ", 1)
        path = split_path(name)
        if ancestors and len(path) == 1:
            path = ancestors[-1][1] + path
        ancestors.append((indent, path))
        paths.append((line_number, path, fields))
    return build_labels_from_paths(paths)


def split_path(name: str) -> LabelPath:
    """Split `name` at `>` or `->`, unless it contains `<` or a part would be empty."""
    parts = tuple(part.strip() for part in re.split("-?>", name))
    return parts if all(parts) and "<" not in name else (name.strip(),)


def build_labels_from_paths(paths: Sequence[NumberedPath]) -> list[NumberedLabel]:
    """Build a label for each of `paths` and for each missing ancestor. The default id is the full path."""
    ids_by_path = {path: fields.get("id") for _, path, fields in paths}
    labels: list[NumberedLabel] = []
    seen: set[tuple[LabelPath, str]] = set()

    def get_label_id(path: LabelPath) -> str:
        return ids_by_path.get(path) or " > ".join(path)

    def add_label(line_number: int, path: LabelPath, fields: dict[str, Any]) -> None:
        if (path, repr(fields)) not in seen:
            seen.add((path, repr(fields)))
            parent = {"parent": get_label_id(path[:-1])} if len(path) > 1 else {}
            labels.append((line_number, {"id": " > ".join(path), **parent, **fields, "name": path[-1]}))

    for line_number, path, fields in paths:
        for depth in range(1, len(path)):
            if path[:depth] not in ids_by_path:
                add_label(line_number, path[:depth], {})
        add_label(line_number, path, fields)
    return labels
