"""Reads the labelled datasets that a command's arguments name."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topicstream.cli.rows import open_rows
from topicstream.files.datasets import find_datasets
from topicstream.files.taxonomies import read_taxonomy
from topicstream.files.texts import TextFormat
from topicstream.schemas.errors import TopicstreamError

if TYPE_CHECKING:
    from topicstream.schemas.dataset import LabelledDataset

DatasetTaxonomyOption = Annotated[
    Path | None,
    typer.Option(
        "--taxonomy", help="The taxonomy file.", show_default="the dataset's labels.* file, or the labels in its rows"
    ),
]


def read_datasets(
    paths: Sequence[Path],
    *,
    taxonomy_path: Path | None = None,
    mode: str | None = None,
    limit: int | None = None,
    held_out_count: int = 0,
    text_column: str | None = None,
    input_format: TextFormat | None = None,
) -> list["LabelledDataset"]:
    """Read every dataset in `paths`. `taxonomy_path` overrides each dataset's taxonomy.

    `limit` selects a seeded random sample, and `held_out_count` leaves out the sample of that size.
    An invalid row raises TopicstreamError, because metrics of the remaining rows would be mistaken for metrics of the
    whole dataset.
    """
    from topicstream.schemas.dataset import build_labelled_dataset

    taxonomy_override = read_taxonomy(taxonomy_path) if taxonomy_path else None
    datasets = []
    for path in paths:
        for files in find_datasets(path):
            with open_rows(files.texts_path, text_column, input_format) as row_iterator:
                rows = list(row_iterator)
            taxonomy = taxonomy_override or (read_taxonomy(files.taxonomy_path) if files.taxonomy_path else None)
            datasets.append(
                build_labelled_dataset(
                    files.name, rows, taxonomy, mode=mode, limit=limit, held_out_count=held_out_count
                )
            )
    return datasets


def read_text_sample(
    path: Path, limit: int | None, text_column: str | None, input_format: TextFormat | None
) -> list[str]:
    """Read a seeded random sample of `limit` texts from `path`, or all of them. Their labels are ignored."""
    from topicstream.schemas.dataset import sample_indices

    with open_rows(path, text_column, input_format) as rows:
        texts = [row.text for row in rows]
    if not texts:
        raise TopicstreamError(f"{path} must contain at least one text.")
    return [texts[index] for index in sample_indices(len(texts), limit)]
