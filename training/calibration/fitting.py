"""Fit a calibrator to a model's scores on labelled datasets and on the bundled synthetic taxonomies."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.schemas.dataset import LabelledDataset
from topicstream.scorer.batching import TokenIds
from topicstream.scorer.classifier import Classifier
from topicstream.scorer.confidence.calibrator import Calibrator
from topicstream.scorer.models.base import Model
from topicstream.scorer.models.bi_encoder import BiEncoderModel
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.storage.loading import load_model
from topicstream.scorer.storage.model_directory import read_manifest
from topicstream.scorer.tuning.tune import MIN_TEXT_COUNT, tune_taxonomy
from topicstream.training.calibration.examples import MIN_VOCABULARY_LABEL_COUNT, Examples, sample_examples
from topicstream.training.calibration.synthetic import build_flat_datasets, build_tree_datasets

# The number of examples that are sampled per row of a dataset.
_EXAMPLES_PER_ROW, _EXAMPLES_PER_VOCABULARY_ROW, _EXAMPLES_PER_FLAT_SYNTHETIC_ROW = 3.5, 10, 0.75
_ROWS_PER_SYNTHETIC_TAXONOMY = 4  # `row_limit` divided by this is the number of synthetic taxonomies
# `row_limit` multiplied by this bounds the total cost of scoring, which limits a cross-encoder.
_MICRO_BATCHES_PER_ROW = 2
_MAX_CPU_CROSS_ENCODER_ROW_LIMIT = 64  # about 17 minutes with BERT-base on one core
_MIN_ROW_COUNT = 8
_MAX_OFF_TOPIC_CHARS = 500
_MAX_STEP_COUNT = 1500
_BATCH_SIZE = 128
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.05
# The default min_confidence maximises the F-score with this beta. Below 1, a wrong topic costs more than a missed one.
_F_BETA = 0.6


def calibrate_model_directory(
    directory: Path, datasets: Sequence[LabelledDataset], row_limit: int, device: torch.device, seed: int
) -> Calibrator:
    """Fit a calibrator for the model in `directory`, save it there, and return it. The weights do not change."""
    read_manifest(Checkpoint(str(directory)))  # a Hugging Face checkpoint would ignore the calibrator
    calibrator = fit_calibrator(load_model(str(directory.resolve()), device), datasets, row_limit, seed)
    calibrator.save_to_directory(directory)
    return calibrator


def fit_calibrator(model: Model[Any], datasets: Sequence[LabelledDataset], row_limit: int, seed: int) -> Calibrator:
    """Fit a calibrator for `model` on `datasets`, and on synthetic data whose size is proportional to `row_limit`."""
    rng, row_limit = random.Random(seed), max(row_limit, _MIN_ROW_COUNT)
    if isinstance(model, BiEncoderModel):
        model = memoize_encoder(model)
    elif model.device.type == "cpu":
        row_limit = min(row_limit, _MAX_CPU_CROSS_ENCODER_ROW_LIMIT)
    chunks = _collect_examples(Classifier(model), datasets, row_limit, rng)
    examples = Examples(*(torch.cat(tensors) for tensors in zip(*chunks, strict=True)))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        calibrator = _train_calibrator(examples)
    _correct_prior(calibrator, examples)
    calibrator.min_confidence.fill_(_find_min_confidence(calibrator, examples))
    return calibrator


def _collect_examples(
    classifier: Classifier, datasets: Sequence[LabelledDataset], row_limit: int, rng: random.Random
) -> Iterator[Examples]:
    """Yield examples from every dataset. Texts of the other datasets serve as its off-topic texts."""
    flat_datasets = build_flat_datasets(row_limit // _ROWS_PER_SYNTHETIC_TAXONOMY, rng)
    tree_datasets = build_tree_datasets(flat_datasets, row_limit // 3, rng)
    # Of the cost limit, the given datasets share 40%, the flat synthetic ones 50% and the trees 10%.
    datasets, flat_datasets, tree_datasets = (
        _limit_cost(classifier, group, share * _MICRO_BATCHES_PER_ROW * row_limit)
        for group, share in [(datasets, 0.4), (flat_datasets, 0.5), (tree_datasets, 0.1)]
    )
    for index, dataset in enumerate([*datasets, *flat_datasets, *tree_datasets]):
        is_flat_synthetic = 0 <= index - len(datasets) < len(flat_datasets)
        sources = [[source for source in group if source is not dataset] for group in (datasets, flat_datasets)]
        off_topic_texts = [
            rng.choice(rng.choice(rng.choice(list(filter(None, sources)))).texts)[:_MAX_OFF_TOPIC_CHARS]
            for _ in range(len(dataset.texts) // 3)
        ]
        is_vocabulary = len(dataset.taxonomy.labels) >= MIN_VOCABULARY_LABEL_COUNT
        rate = _EXAMPLES_PER_VOCABULARY_ROW if is_vocabulary else _EXAMPLES_PER_ROW
        count = round(len(dataset.texts) * (_EXAMPLES_PER_FLAT_SYNTHETIC_ROW if is_flat_synthetic else rate))
        yield from sample_examples(classifier, dataset, off_topic_texts, count, rng)
        if isinstance(classifier.model, BiEncoderModel) and not (is_flat_synthetic and index % 4):
            for tuned_dataset in _build_tuned_datasets(classifier, dataset):
                yield from sample_examples(classifier, tuned_dataset, off_topic_texts, count // 4, rng)


def _limit_cost(classifier: Classifier, datasets: Sequence[LabelledDataset], max_cost: float) -> list[LabelledDataset]:
    """Truncate each of `datasets` to an equal share of `max_cost` micro-batches, and drop those with too few rows."""
    truncated_datasets = []
    for dataset in datasets:
        costs = accumulate(classifier.estimate_cost(text, dataset.taxonomy) for text in dataset.texts)
        row_count = sum(cost <= max_cost / len(datasets) for cost in costs)
        if row_count >= min(_MIN_ROW_COUNT, len(dataset.texts)):
            truncated_datasets.append(replace(dataset, texts=dataset.texts[:row_count], gold=dataset.gold[:row_count]))
    return truncated_datasets


def _build_tuned_datasets(classifier: Classifier, dataset: LabelledDataset) -> Iterator[LabelledDataset]:
    """Tune on the first half of `dataset`, without and with its labels, and yield the second half with each result."""
    split = len(dataset.texts) // 2
    if split >= 2 * MIN_TEXT_COUNT:
        for gold in (None, dataset.gold[:split]):
            taxonomy = tune_taxonomy(classifier, dataset.taxonomy, dataset.texts[:split], gold)
            yield replace(dataset, taxonomy=taxonomy, texts=dataset.texts[split:], gold=dataset.gold[split:])


def _train_calibrator(examples: Examples) -> Calibrator:
    calibrator = Calibrator()
    step_count = min(_MAX_STEP_COUNT, 100 + len(examples.targets) // 16)
    optimizer = torch.optim.AdamW(calibrator.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    for rows in torch.randint(len(examples.targets), (step_count, _BATCH_SIZE)):
        label_features, pair_features, is_candidate, targets, _ = (tensor[rows] for tensor in examples)
        log_odds = calibrator(label_features, pair_features, is_candidate)
        loss = F.binary_cross_entropy_with_logits(log_odds[is_candidate], targets[is_candidate], reduction="sum")
        optimizer.zero_grad()
        (loss / _BATCH_SIZE).backward()
        optimizer.step()
        scheduler.step()
    return calibrator.requires_grad_(False)


def _compute_log_odds(calibrator: Calibrator, examples: Examples) -> Tensor:
    batches = zip(*(tensor.split(8 * _BATCH_SIZE) for tensor in examples[:3]), strict=True)
    return torch.cat([calibrator(*batch) for batch in batches])


def _correct_prior(calibrator: Calibrator, examples: Examples) -> None:
    """Refit the output bias on the on-topic texts' best labels, because off-topic texts were oversampled."""
    is_on_topic = ~examples.is_off_topic
    log_odds, targets = _compute_log_odds(calibrator, examples)[is_on_topic, 0], examples.targets[is_on_topic, 0]
    offsets = torch.linspace(-1, 1, 101)
    errors = torch.stack([(log_odds + offset).sigmoid().mean() - targets.mean() for offset in offsets])
    calibrator.output.bias.add_(offsets[errors.abs().argmin()])


def _find_min_confidence(calibrator: Calibrator, examples: Examples) -> float:
    """Return the confidence, to two decimal places, at which the F-score on `examples` is highest."""
    confidences = _compute_log_odds(calibrator, examples).sigmoid()[examples.is_candidate]
    # The confidences stand in for the targets, which makes the F-score a smooth function of the threshold.
    sorted_confidences = confidences.double().sort(descending=True).values
    selected_counts = torch.arange(1, len(confidences) + 1)
    f_scores = sorted_confidences.cumsum(0) / (selected_counts + _F_BETA**2 * confidences.sum())
    return round(float(sorted_confidences[f_scores.argmax()]), 2)


def memoize_encoder(model: BiEncoderModel) -> BiEncoderModel:
    """Return a copy of `model` that encodes each token sequence once, for scoring against several taxonomies."""
    embeddings: dict[tuple[int, ...], Tensor] = {}

    def encode_with_cache(sequences: Sequence[TokenIds]) -> Tensor:
        keys = list(map(tuple, sequences))
        if missing_keys := [key for key in dict.fromkeys(keys) if key not in embeddings]:
            embeddings.update(zip(missing_keys, model.encode(list(map(list, missing_keys))), strict=True))
        return torch.stack([embeddings[key] for key in keys])

    return replace(model, encode=encode_with_cache)
