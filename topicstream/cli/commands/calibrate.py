"""`calibrate`: fit the calibrator of an existing model directory."""

from pathlib import Path
from typing import Annotated

import typer

from topicstream.cli.datasets import read_datasets
from topicstream.cli.options import DeviceOption
from topicstream.cli.terminal import print_status
from topicstream.training.recipes import DEFAULT_ROW_LIMIT


def calibrate_model(
    model_directory: Annotated[
        Path, typer.Argument(metavar="DIRECTORY", exists=True, file_okay=False, help="The output of `train`.")
    ],
    dataset_paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DATASETS", exists=True, help="Labelled datasets, in addition to the synthetic ones."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The maximum number of rows per dataset.")] = DEFAULT_ROW_LIMIT,
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
    device: DeviceOption = "auto",
) -> None:
    """Fit a model's calibrator again, which `train` does as its last step. Scores do not change."""
    datasets = read_datasets(dataset_paths or [], limit=limit)

    from topicstream.scorer.devices import resolve_device
    from topicstream.training.calibration.fitting import calibrate_model_directory

    print_status("Calibrating the model. This takes several minutes.")
    calibrator = calibrate_model_directory(model_directory, datasets, limit, resolve_device(device), seed)
    print_status(f"Calibrated {model_directory}. Its default min_confidence is {float(calibrator.min_confidence)}.")
