"""Write `selections.json`, the topics that commit 28ba4ad selects by thresholds.

Run it as `write_samples.py` describes: `ORT_DISABLE_TELEMETRY=1 python -m tests.contract.write_selections`.
"""

import json
import tempfile
from pathlib import Path

from tests.contract.samples import SAMPLES_DIRECTORY, TEXTS, read_sample, restore_model
from topicstream import Classifier, Taxonomy

SELECTIONS_PATH = SAMPLES_DIRECTORY.with_name("selections.json")
NAMES = read_sample("taxonomies/flat.json")["labels"]
# The children have the same name, and Finance can be a topic without its parent.
TREE_LABELS = [
    *NAMES[:1],
    {"name": "Finance", "parent": "Sports"},
    *NAMES[2:],
    *({"id": f"{parent} goal", "name": "goal", "parent": parent} for parent in ("Sports", "Music")),
]


def add_thresholds(*thresholds):
    return [{"name": name, "threshold": threshold} for name, threshold in zip(NAMES, thresholds, strict=True)]


TAXONOMIES = {
    "low_threshold": {"format_version": 1, "labels": NAMES, "threshold": 0.05},
    "high_threshold": {"format_version": 1, "labels": NAMES, "threshold": 0.8},
    "zero_threshold": {"format_version": 1, "labels": NAMES, "threshold": 0.0, "max_topics": 4},
    "tree": {"format_version": 1, "labels": TREE_LABELS, "threshold": 0.3},
    "half_without_format_version": {"labels": TREE_LABELS, "threshold": 0.5},
    "label_thresholds": {"format_version": 1, "labels": add_thresholds(0.5, 1, 0, 0.5, 0.01, 0.5), "threshold": 0.5},
    "some_label_thresholds": {"labels": add_thresholds(0.99, None, 0.02, None, None, 0), "threshold": 0.2},
    "single": {"format_version": 1, "labels": NAMES, "mode": "single", "threshold": 0.99},
    "tuned": read_sample("taxonomies/tuned.json"),
    "tuned_single": read_sample("taxonomies/tuned.json") | {"mode": "single"},
}


def record_selections(classifier, taxonomy):
    results = classifier.classify(TEXTS, taxonomy)
    return {
        "scores": classifier.scores(TEXTS, taxonomy).tolist(),
        "topics": [[[topic.id, topic.score] for topic in result.topics] for result in results],
        "version": taxonomy.version,
    }


if __name__ == "__main__":
    if Taxonomy(labels=NAMES).format_version != 1:
        raise SystemExit("The imported topicstream writes a later format; the selections must come from 28ba4ad.")
    with tempfile.TemporaryDirectory() as directory_name:
        tuned_classifier = Classifier(restore_model("embedding", Path(directory_name)), "cpu")
        bundled_classifier, lines = Classifier("te-wiki-fast", "cpu"), []
        for name, fields in TAXONOMIES.items():
            classifier = tuned_classifier if "tuned" in fields else bundled_classifier
            lines.append(f" {json.dumps(name)}: {json.dumps(record_selections(classifier, Taxonomy(**fields)))}")
    SELECTIONS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
