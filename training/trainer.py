"""Train a model on articles and write its model directory."""

import hashlib
import random
import sys
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

import orjson
import torch

from topicstream.schemas.dataset import LabelledDataset
from topicstream.scorer.preprocessing.language import is_readable
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.storage.model_card import read_languages
from topicstream.scorer.storage.model_directory import Manifest, save_model
from topicstream.training.calibration.fitting import calibrate_model_directory
from topicstream.training.datasets.corpus import Article
from topicstream.training.optimization import create_accelerator, run_training_loop
from topicstream.training.recipes import DEFAULT_ROW_LIMIT, Recipe
from topicstream.training.tasks.contrastive import ContrastiveTask
from topicstream.training.tasks.entailment import EntailmentTask

TASK_CLASSES = {"pair": EntailmentTask, "embedding": ContrastiveTask}
SNAPSHOT_STEPS = {25 * 2**exponent for exponent in range(16)}
_LANGUAGE_SAMPLE_SIZE = 1000
_MAX_FOREIGN_SHARE = 0.1


def train_model(
    articles: Sequence[Article],
    recipe: Recipe,
    output_directory: Path,
    *,
    device: torch.device,
    seed: int = 0,
    excluded_stems: Set[str] = frozenset(),
    calibration_datasets: Sequence[LabelledDataset] = (),
    calibration_row_limit: int = DEFAULT_ROW_LIMIT,
    save_snapshots: bool = False,
) -> Iterator[tuple[int, float]]:
    """Train on `articles`, yield (step, loss) on the main process, and save the model in `output_directory`.

    Labels that contain a stem in `excluded_stems` are excluded. If `save_snapshots` is set, the uncalibrated model
    is also saved in `output_directory/steps/N` for each N in `SNAPSHOT_STEPS`.
    """
    accelerator = create_accelerator(device)
    torch.manual_seed(seed)
    backbone_path = Path(recipe.backbone)
    backbone = Checkpoint(str(backbone_path.resolve()) if backbone_path.is_dir() else recipe.backbone)
    languages = _infer_languages(backbone, articles, seed)
    task = TASK_CLASSES[recipe.kind](articles, backbone, recipe, seed, excluded_stems)
    manifest = Manifest(
        kind=recipe.kind,
        name=output_directory.resolve().name,
        backbone=backbone.source,
        revision=backbone.commit,
        label_prefix=task.label_prefix,
        languages=languages,
    )
    run_id = _compute_run_id(articles, recipe, seed, excluded_stems)

    if accelerator.num_processes > 1:
        accelerator.print(f"Training on {accelerator.num_processes} processes.", file=sys.stderr)
    output_directory.mkdir(parents=True, exist_ok=True)  # an invalid path fails here, before the first step
    checkpoint_path = output_directory / "checkpoint.pt"
    for step, loss in run_training_loop(task, recipe, seed, accelerator, checkpoint_path, run_id):
        if accelerator.is_main_process:
            if save_snapshots and step in SNAPSHOT_STEPS:
                save_model(output_directory / "steps" / str(step), manifest, task.export_delta(recipe.lora_scale))
            yield step, loss
    if accelerator.is_main_process:
        save_model(
            output_directory, manifest, task.calibrate_delta(task.export_delta(recipe.lora_scale), calibration_datasets)
        )
        calibrate_model_directory(output_directory, calibration_datasets, calibration_row_limit, device, seed)
        checkpoint_path.unlink(missing_ok=True)
    accelerator.end_training()


def _infer_languages(backbone: Checkpoint, articles: Sequence[Article], seed: int) -> frozenset[str] | None:
    """Return the languages on the model card of `backbone`, or None if much of the corpus is in other languages."""
    if languages := read_languages(backbone):
        sample = random.Random(seed).sample(articles, min(len(articles), _LANGUAGE_SAMPLE_SIZE))
        if sum(not is_readable(article.text, languages) for article in sample) > _MAX_FOREIGN_SHARE * len(sample):
            return None
    return languages


def _compute_run_id(articles: Sequence[Article], recipe: Recipe, seed: int, excluded_stems: Set[str]) -> str:
    """Hash the training inputs, so that only a run with the same inputs resumes from a checkpoint."""
    digest = hashlib.sha256(orjson.dumps([recipe, seed, sorted(excluded_stems)]))
    for article in articles:
        digest.update(orjson.dumps(article))
    return digest.hexdigest()
