"""Measures the accuracy gain of `taxonomy tune`: `python -m benchmarks.tuning DATASET... --off-topic DATASET`.

The first half of each dataset's rows is used for tuning, and the second half for evaluation.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.scorer import MINILM_MODEL_ID
from topicstream import Classifier
from topicstream.cli.datasets import read_datasets
from topicstream.scorer.tuning.tune import tune_taxonomy
from topicstream.training.calibration.fitting import memoize_encoder

SHOTS_PER_LABEL = 8
COLUMN_TITLES = [
    "Dataset",
    "Rows per split",
    "Untuned",
    "Tuned",
    "Half of the labels absent",
    "80% off topic",
    f"{SHOTS_PER_LABEL} examples per label",
    "Logistic regression",
]


def embed_texts(model, texts):
    """Return the embedding of the first window of each of `texts`."""
    tokenized_texts = [replace(text, windows=text.windows[:1]) for text in model.tokenize_texts(texts)]
    return model.encode_windows(tokenized_texts).cpu().numpy()


def format_result_row(classifier, backbone, dataset, off_topic_texts):
    split_size = len(dataset.texts) // 2
    train_texts, train_gold = np.array(dataset.texts[:split_size], object), dataset.gold[:split_size]
    test_texts, test_gold = dataset.texts[split_size:], dataset.gold[split_size:]

    def compute_accuracy(predicted_indices):
        return test_gold[np.arange(len(test_gold)), predicted_indices].mean()

    def evaluate_taxonomy(taxonomy):
        return compute_accuracy(classifier.scores(test_texts, taxonomy).argmax(1))

    def evaluate_tuning(texts, gold=None):
        return evaluate_taxonomy(tune_taxonomy(classifier, dataset.taxonomy, list(texts), gold))

    shot_indices = np.unique(np.concatenate([np.flatnonzero(column)[:SHOTS_PER_LABEL] for column in train_gold.T]))
    shot_vectors, test_vectors = embed_texts(backbone, train_texts[shot_indices]), embed_texts(backbone, test_texts)
    regressions = (
        LogisticRegression(alpha=alpha, max_iter=500).fit(shot_vectors, train_gold[shot_indices].argmax(1))
        for alpha in (1, 0.1, 0.01)
    )
    accuracies = [
        evaluate_taxonomy(dataset.taxonomy),
        evaluate_tuning(train_texts),
        evaluate_tuning(train_texts[~train_gold[:, 1::2].any(1)]),
        evaluate_tuning([*train_texts[: split_size // 5], *off_topic_texts[: split_size * 4 // 5]]),
        evaluate_tuning(train_texts[shot_indices], train_gold[shot_indices]),
        max(compute_accuracy(regression.predict(test_vectors)) for regression in regressions),
    ]
    return f"| {dataset.name} | {split_size:,} | {' | '.join(f'{100 * accuracy:.1f}' for accuracy in accuracies)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument(
        "--off-topic", type=Path, required=True, help="a dataset whose texts match no label of the other datasets"
    )
    parser.add_argument("--rows", type=int, default=2000, help="the maximum number of rows per split")
    options = parser.parse_args()
    classifier, backbone = Classifier(memoize_encoder(Classifier().model)), Classifier(MINILM_MODEL_ID).model
    [off_topic_dataset] = read_datasets([options.off_topic], limit=options.rows)

    print(f"| {' | '.join(COLUMN_TITLES)} |")
    for dataset in read_datasets(options.datasets, limit=2 * options.rows):
        print(format_result_row(classifier, backbone, dataset, off_topic_dataset.texts), flush=True)


if __name__ == "__main__":
    main()
