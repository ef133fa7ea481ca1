"""Datasets from the bundled synthetic taxonomies, whose texts and labels a language model wrote (model-labelled)."""

import gzip
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson

from topicstream.schemas.dataset import LabelledDataset
from topicstream.schemas.taxonomy import Label, Taxonomy

SYNTHETIC_TAXONOMIES_PATH = Path(__file__).with_name("synthetic_taxonomies.jsonl.gz")

_TWO_TOPIC_TEXT_COUNT = 4  # per taxonomy
_TREE_ROOT_COUNTS = (2, 3, 5, 8, 12, 20, 40, 80)

Row = tuple[str, list[str]]  # a text and its label ids


def build_flat_datasets(taxonomy_count: int, rng: random.Random) -> list[LabelledDataset]:
    """Return up to `taxonomy_count` datasets. Each includes off-topic texts, and texts that join two topics."""
    with gzip.open(SYNTHETIC_TAXONOMIES_PATH) as file:
        documents = list(map(orjson.loads, file))
    datasets = []
    for document in rng.sample(documents, min(taxonomy_count, len(documents))):
        single_topic_rows = [(text, [label["name"]]) for label in document["labels"] for text in label["texts"]]
        rows: list[Row] = list(single_topic_rows)
        for _ in range(_TWO_TOPIC_TEXT_COUNT):
            (first_text, first_ids), (second_text, second_ids) = rng.sample(single_topic_rows, 2)
            rows.append((f"{first_text.rstrip('.')}. {second_text}", first_ids + second_ids))
        rows += [(text, []) for text in document["off_topic_texts"]]
        rng.shuffle(rows)
        labels = [Label(name=label["name"]) for label in document["labels"]]
        datasets.append(_build_dataset(document["use_case"], labels, rows))
    return datasets


def build_tree_datasets(
    flat_datasets: Sequence[LabelledDataset], row_count: int, rng: random.Random
) -> list[LabelledDataset]:
    """Join `flat_datasets` into two-level taxonomies of several sizes, with each dataset's name as a root label."""
    datasets = []
    for root_count in [count for count in _TREE_ROOT_COUNTS if count <= len(flat_datasets)]:
        labels, rows = [], []
        for index, dataset in enumerate(rng.sample(flat_datasets, root_count)):
            children = [
                Label(id=f"{index} {label.id}", name=label.name, parent=str(index)) for label in dataset.taxonomy.labels
            ]
            labels += [Label(id=str(index), name=dataset.name), *children]
            rows += [
                (text, [children[column].id for column in np.flatnonzero(gold)])
                for text, gold in zip(dataset.texts, dataset.gold, strict=True)
                if gold.sum() == 1
            ]
        datasets.append(_build_dataset(f"tree {root_count}", labels, rng.sample(rows, min(row_count, len(rows)))))
    return datasets


def _build_dataset(name: str, labels: list[Label], rows: Sequence[Row]) -> LabelledDataset:
    gold = np.array([[label.id in label_ids for label in labels] for _, label_ids in rows])
    return LabelledDataset(name, Taxonomy(labels=labels), [text for text, _ in rows], gold, has_none_class=True)
