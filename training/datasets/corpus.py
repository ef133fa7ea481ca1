"""The corpus format: JSON Lines with one labelled text per line, gzipped if the file name ends in .gz."""

import codecs
import gzip
import zlib
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from topicstream.schemas.errors import TopicstreamError

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Article:
    text: str
    labels: tuple[str, ...]
    title: str = ""
    categories: tuple[str, ...] = ()
    corpus_index: int = 0  # the index of its file in the `paths` of `read_corpus`


def read_corpus(
    paths: Sequence[Path], label_fields: Sequence[str] = ("labels",), skip_titles: Container[str] = ()
) -> Iterator[Article]:
    """Yield the articles in `paths`, except those with a blank text or a title in `skip_titles`.

    A row's labels are read from the first of `label_fields` that the row has.
    """
    for corpus_index, path in enumerate(paths):
        try:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                for line_number, line in enumerate(file, 1):
                    if line.isspace():
                        continue
                    try:
                        row = orjson.loads(line.removeprefix(codecs.BOM_UTF8))
                        article = _parse_article(row, label_fields, corpus_index)
                    except ValueError as error:
                        raise TopicstreamError(f"{path}, line {line_number}: {error}.") from None
                    if article.text.strip() and article.title not in skip_titles:
                        yield article
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise TopicstreamError(f"{path} is a truncated or invalid gzip file: {error}.") from None


def serialize_article(article: Article) -> bytes:
    """Serialize `article` as one corpus line, including the newline."""
    row = {
        "title": article.title,
        "text": article.text,
        "labels": article.labels,
        "categories": article.categories,
        "format_version": FORMAT_VERSION,
    }
    return orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)


def _parse_article(row: Any, label_fields: Sequence[str], corpus_index: int) -> Article:
    if not isinstance(row, dict) or not isinstance(row.get("text"), str):
        raise ValueError("the row must be an object with a string in the field text")
    if (version := row.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise ValueError(f"this release reads corpus format {FORMAT_VERSION}, not {version}")
    label_field = next((field for field in label_fields if field in row), None)
    if label_field is None:
        raise ValueError(f"the row has no field {' or '.join(label_fields)}")
    labels, categories = _parse_names(row, label_field), _parse_names(row, "categories")
    return Article(row["text"], labels, str(row.get("title") or ""), categories, corpus_index)


def _parse_names(row: dict[str, Any], field: str) -> tuple[str, ...]:
    """Return the distinct, non-blank strings of `row[field]`, in order."""
    names = row.get(field) or []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"the field {field} must be a list of strings")
    return tuple(dict.fromkeys(name for name in names if name.strip()))
