"""Measure how exclusions separate a label from its most confusable sibling, on the bundled synthetic taxonomies.

It reports scores, which do not depend on the other labels or on the calibrator. The texts and labels are
model-labelled. The models' constants were chosen on the split "development".
"""

import argparse
import gzip
import json
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from topicstream import Classifier
from topicstream.training.calibration.synthetic import SYNTHETIC_TAXONOMIES_PATH

Fields = dict[str, Any]


def sample_confusable_pairs(split: str, pair_count: int) -> Iterator[tuple[Fields, Fields]]:
    """Yield `pair_count` labels of `split`, each with the sibling whose first text scores highest for it."""
    with gzip.open(SYNTHETIC_TAXONOMIES_PATH) as file:
        taxonomies = [json.loads(line) for line in file][split == "test" :: 2]
    classifier, rng = Classifier(), random.Random(0)
    candidates = [(label, taxonomy["labels"]) for taxonomy in taxonomies for label in taxonomy["labels"]]
    for label, labels in rng.sample(candidates, pair_count):
        siblings = [sibling for sibling in labels if sibling is not label]
        scores = classifier.scores([sibling["texts"][0] for sibling in siblings], [label["name"]])
        yield label, siblings[int(scores.argmax())]


def build_variants(sibling: Fields) -> dict[str, Fields]:
    """Return the label fields that exclude `sibling`, by the name of the variant."""
    return {
        "name only": {},
        "negated description": {"description": f"Does not include {sibling['name'].lower()}."},
        "exclude: name": {"exclude": [sibling["name"]]},
        "exclude: example": {"exclude": sibling["texts"][:1]},
    }


def measure_variants(classifier: Classifier, pairs: list[tuple[Fields, Fields]]) -> dict[str, list[float]]:
    """Return, per variant, the percentages of own texts and of the sibling's other texts that score at least 0.5."""
    matches: dict[str, list[Any]] = {}
    for label, sibling in pairs:
        variants = build_variants(sibling)
        labels = [{"id": name, "name": label["name"], **fields} for name, fields in variants.items()]
        scores = classifier.scores(label["texts"][1:3] + sibling["texts"][1:3], labels)
        for name, column in zip(variants, scores.T, strict=True):
            matches.setdefault(name, []).append(column.reshape(2, 2) >= 0.5)
    return {name: (100 * np.mean(values, (0, 2))).tolist() for name, values in matches.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--split", choices=["development", "test"], default="test")
    parser.add_argument("--pairs", type=int, default=200)
    arguments = parser.parse_args()
    pairs = list(sample_confusable_pairs(arguments.split, arguments.pairs))
    print("| Model | Variant | Own texts | Sibling's texts |\n| --- | --- | --- | --- |")
    for model in arguments.models:
        for name, (own, sibling) in measure_variants(Classifier(model), pairs).items():
            print(f"| {model} | {name} | {own:.1f} | {sibling:.1f} |", flush=True)


if __name__ == "__main__":
    main()
