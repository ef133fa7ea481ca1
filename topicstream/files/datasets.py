"""Finds the files of labelled datasets."""

from dataclasses import dataclass
from pathlib import Path

from topicstream.schemas.errors import TopicstreamError


@dataclass(frozen=True)
class DatasetFiles:
    name: str
    texts_path: Path
    taxonomy_path: Path | None = None


def find_datasets(path: Path) -> list[DatasetFiles]:
    """Return the datasets at `path`.

    `path` is a file of texts, a dataset directory (`test.*` and an optional `labels.*`), or a parent of dataset
    directories.
    """
    if not path.is_dir():
        if path.name.startswith("test."):
            return [DatasetFiles(path.resolve().parent.name, path, _find_unique_file(path.parent, "labels"))]
        return [DatasetFiles(path.name, path)]
    directories = [path] if _find_unique_file(path, "test") else sorted(filter(Path.is_dir, path.iterdir()))
    datasets = [
        DatasetFiles(directory.resolve().name, texts_path, _find_unique_file(directory, "labels"))
        for directory in directories
        if (texts_path := _find_unique_file(directory, "test"))
    ]
    if not datasets:
        raise TopicstreamError(f"{path} contains no dataset. A dataset is a directory with a file such as test.jsonl.")
    return datasets


def _find_unique_file(directory: Path, stem: str) -> Path | None:
    matches = sorted(directory.glob(f"{stem}.*"))
    if len(matches) > 1:
        raise TopicstreamError(f"{directory} contains both {matches[0].name} and {matches[1].name}. Remove one.")
    return matches[0] if matches else None
