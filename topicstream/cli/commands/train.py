"""`train`: train a model on corpus files, and write a model directory for `--model`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
import typer

from topicstream.cli.datasets import read_datasets
from topicstream.cli.options import DeviceOption
from topicstream.cli.progress import ProgressBar
from topicstream.cli.terminal import print_status
from topicstream.files.taxonomies import read_taxonomy
from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.model_names import DEFAULT_MODEL
from topicstream.training.recipes import DEFAULT_ROW_LIMIT, RECIPES

if TYPE_CHECKING:
    from topicstream.schemas.dataset import LabelledDataset

_RECIPE_DEFAULT = "set by the recipe"
_LOG_INTERVAL_STEPS = 25


def run_training(
    corpus_paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="CORPORA", exists=True, dir_okay=False, help="JSON Lines files with the fields text and labels."
        ),
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", file_okay=False, help="The output directory. An interrupted run resumes from it.")
    ],
    recipe_name: Annotated[str, typer.Option("--recipe", help=f"One of {', '.join(RECIPES)}.")] = DEFAULT_MODEL,
    label_fields: Annotated[
        list[str] | None,
        typer.Option(
            "--label-field",
            help="The field that contains the labels. Repeatable: the first one present in a row is used.",
            show_default="labels",
        ),
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(help="A BERT model: a Hugging Face id or a directory.", show_default=_RECIPE_DEFAULT)
    ] = None,
    step_count: Annotated[
        int | None, typer.Option("--steps", min=1, help="The number of training steps.", show_default=_RECIPE_DEFAULT)
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=2, help="The total batch size of all processes.", show_default=_RECIPE_DEFAULT)
    ] = None,
    learning_rate: Annotated[float | None, typer.Option(min=0, show_default=_RECIPE_DEFAULT)] = None,
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
    skip_titles_path: Annotated[
        Path | None,
        typer.Option(
            "--skip-titles", exists=True, dir_okay=False, help="A file of article titles to exclude, one per line."
        ),
    ] = None,
    excluded_taxonomy_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--exclude-labels",
            exists=True,
            dir_okay=False,
            help="Exclude labels that share a word with a label in this taxonomy file. Repeatable.",
        ),
    ] = None,
    calibration_paths: Annotated[
        list[Path] | None,
        typer.Option("--calibrate", exists=True, help="A labelled dataset to calibrate the model on. Repeatable."),
    ] = None,
    curve_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--curve", exists=True, help="A labelled dataset for the learning curve in curve.jsonl. Repeatable."
        ),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, help="The maximum number of rows per dataset for --calibrate and --curve.")
    ] = DEFAULT_ROW_LIMIT,
    device: DeviceOption = "auto",
) -> None:
    """Train a model. Under torchrun or accelerate launch, training is data-parallel."""
    if recipe_name not in RECIPES:
        raise TopicstreamError(f"There is no recipe {recipe_name!r}. --recipe accepts {', '.join(RECIPES)}.")
    overrides: dict[str, Any] = {
        "backbone": backbone,
        "step_count": step_count,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
    }
    recipe = replace(RECIPES[recipe_name], **{field: value for field, value in overrides.items() if value is not None})
    calibration_datasets = read_datasets(calibration_paths or [], limit=limit)
    curve_datasets = read_datasets(curve_paths or [], limit=limit)

    from topicstream.scorer.devices import resolve_device
    from topicstream.scorer.label_text import normalize_label_name
    from topicstream.training.datasets.corpus import read_corpus
    from topicstream.training.datasets.stemming import extract_stems
    from topicstream.training.trainer import train_model

    excluded_names = [label.name for path in excluded_taxonomy_paths or () for label in read_taxonomy(path).labels]
    skipped_titles = _read_titles(skip_titles_path) if skip_titles_path else set()
    step_losses = train_model(
        list(read_corpus(corpus_paths, label_fields or ["labels"], skipped_titles)),
        recipe,
        output_directory,
        device=resolve_device(device),
        seed=seed,
        excluded_stems=extract_stems(normalize_label_name(name, lambda word: False) for name in excluded_names),
        calibration_datasets=calibration_datasets,
        calibration_row_limit=limit,
        save_snapshots=bool(curve_datasets),
    )
    is_main_process = os.environ.get("RANK", "0") == "0"
    with ProgressBar("Training", recipe.step_count, enabled=is_main_process) as bar:
        for step, loss in step_losses:
            status = f"Step {step} of {recipe.step_count}, loss {loss:.3f}"
            bar.set_progress(step, recipe.step_count, status)
            if not bar.is_visible and step % _LOG_INTERVAL_STEPS == 0:
                print_status(status)
            if step == recipe.step_count:
                print_status("Calibrating the model. This takes several minutes.")
    if is_main_process:
        if curve_datasets:
            _write_learning_curve(output_directory, recipe.step_count, curve_datasets, device)
        print_status(f"Wrote {output_directory}. Use it with --model.")


def _read_titles(path: Path) -> set[str]:
    return {line.strip() for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines()} - {""}


def _write_learning_curve(
    output_directory: Path, final_step: int, datasets: "list[LabelledDataset]", device: str
) -> None:
    """Evaluate each snapshot and the final model on `datasets`, and write the results to curve.jsonl."""
    from topicstream.scorer.classifier import Classifier
    from topicstream.training.evaluation.evaluate import evaluate_dataset
    from topicstream.training.trainer import SNAPSHOT_STEPS

    model_directories = {
        step: output_directory / "steps" / str(step) for step in sorted(SNAPSHOT_STEPS) if step < final_step
    }
    model_directories[final_step] = output_directory
    with (output_directory / "curve.jsonl").open("wb") as file:
        for step, model_directory in model_directories.items():
            if model_directory.exists():  # early snapshots are missing if --curve was added when the run resumed
                classifier = Classifier(model_directory, device)
                for dataset in datasets:
                    point = {
                        "step": step,
                        "set": dataset.name,
                        "rows": len(dataset.texts),
                        "top_label_accuracy": evaluate_dataset(classifier, dataset).metrics.top_label_accuracy,
                    }
                    file.write(orjson.dumps(point) + b"\n")
