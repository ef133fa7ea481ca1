"""Labelled texts, with their labels resolved against a taxonomy."""

import random
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy, parse_taxonomy

LabelMatrix = NDArray[np.bool_]

_AMBIGUOUS_INDEX = -1


class LabelledRow(Protocol):
    line_number: int
    text: str
    labels: list[str] | None


@dataclass(frozen=True)
class LabelledDataset:
    name: str
    taxonomy: Taxonomy
    texts: list[str]
    gold: LabelMatrix  # shape (text_count, label_count)
    has_none_class: bool  # some rows have no label, so the metrics count "no topic" as a class


def build_labelled_dataset(
    name: str,
    rows: Sequence[LabelledRow],
    taxonomy: Taxonomy | None = None,
    *,
    mode: str | None = None,
    limit: int | None = None,
    held_out_count: int = 0,
) -> LabelledDataset:
    """Build a dataset from a sample of `limit` of `rows`, without the sample that `limit=held_out_count` gives.

    The default `taxonomy` and `has_none_class` are derived from all `rows`, so that a sample is scored by the same
    rules as the full dataset. `mode` overrides the taxonomy's mode.
    """
    label_sets = [{_normalize_label(label) for label in row.labels or ()} - {""} for row in rows]
    if all(row.labels is None for row in rows):
        raise TopicstreamError(f"{name} has no labelled rows. Each row needs a field or column named labels.")
    if taxonomy is None:
        if not any(label_sets):
            raise TopicstreamError(f"No row of {name} has a label, so pass the labels with --taxonomy.")
        taxonomy = parse_taxonomy({"labels": sorted(set().union(*label_sets))})
    if mode:
        taxonomy = taxonomy.model_copy(update={"mode": mode})

    label_indices = _build_label_indices(taxonomy)
    for row, labels in zip(rows, label_sets, strict=True):
        for label in sorted(labels):
            if label_indices.get(label, _AMBIGUOUS_INDEX) == _AMBIGUOUS_INDEX:
                is_ambiguous = label in label_indices
                cause = "is the name of several labels; use an id" if is_ambiguous else "is not in the taxonomy"
                raise TopicstreamError(f"{name}, line {row.line_number}: the label {label!r} {cause}.")
    row_indices = sample_indices(len(rows), limit, held_out_count)
    gold = np.zeros((len(row_indices), len(taxonomy.labels)), dtype=bool)
    for gold_row, row_index in zip(gold, row_indices, strict=True):
        gold_row[[label_indices[label] for label in label_sets[row_index]]] = True
    texts = [rows[row_index].text for row_index in row_indices]
    return LabelledDataset(name, taxonomy, texts, gold, has_none_class=not all(label_sets))


def sample_indices(row_count: int, limit: int | None, held_out_count: int = 0) -> list[int]:
    """Return `[held_out_count:limit]` of a seeded permutation of the row indices, or all indices in order."""
    if limit is None and not held_out_count:
        return list(range(row_count))
    rng = random.Random(0)
    # Python keeps the output of `random()` the same in every version, which it does not promise for `shuffle`.
    return sorted(range(row_count), key=lambda _: rng.random())[held_out_count:limit]


def _build_label_indices(taxonomy: Taxonomy) -> dict[str, int]:
    """Map each label's normalized id and name to its index. A name of several labels maps to _AMBIGUOUS_INDEX."""
    label_indices: dict[str, int] = {}
    for index, label in enumerate(taxonomy.labels):
        name = _normalize_label(label.name)
        label_indices[name] = _AMBIGUOUS_INDEX if name in label_indices else index
    return label_indices | {_normalize_label(label.id): index for index, label in enumerate(taxonomy.labels)}


def _normalize_label(label: str) -> str:
    """Normalize `label` to NFC, and collapse each run of whitespace to one space."""
    return " ".join(unicodedata.normalize("NFC", label).split())
