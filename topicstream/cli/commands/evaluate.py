"""`evaluate`: measure models on labelled datasets."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import orjson
import typer

from topicstream.cli.datasets import DatasetTaxonomyOption, read_datasets, read_text_sample
from topicstream.cli.options import DeviceOption, InputFormatOption, SelectionMode, TextColumnOption
from topicstream.cli.progress import ProgressBar
from topicstream.scorer.model_names import DEFAULT_MODEL

_REPORT_FORMAT_VERSION = 1


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def evaluate_models(
    dataset_paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATHS",
            exists=True,
            help="Files of labelled texts, dataset directories (test.* and labels.*), or their parent directories.",
        ),
    ],
    model_names: Annotated[
        list[str] | None,
        typer.Option(
            "--model", help="A model to evaluate. Repeatable.", show_default=f"$TOPICSTREAM_MODEL or {DEFAULT_MODEL}"
        ),
    ] = None,
    taxonomy_path: DatasetTaxonomyOption = None,
    mode: Annotated[SelectionMode | None, typer.Option(help="Overrides the taxonomy's mode.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Score a seeded random sample of N rows of each file.")
    ] = None,
    off_topic_path: Annotated[
        Path | None,
        typer.Option(
            "--off-topic",
            exists=True,
            dir_okay=False,
            help="A file of texts that fit no label. Reports the share of them that get a topic.",
        ),
    ] = None,
    show_details: Annotated[
        bool | None,
        typer.Option(
            "--details/--no-details",
            help="Show per-label metrics and the most frequent confusions.",
            show_default="on if there is one result",
        ),
    ] = None,
    output_format: Annotated[
        ReportFormat | None,
        typer.Option("--format", help="The output format.", show_default="table on a terminal, else json"),
    ] = None,
    device: DeviceOption = "auto",
    text_column: TextColumnOption = None,
    input_format: InputFormatOption = None,
) -> None:
    """Measure accuracy, precision, recall, F1 and calibration on labelled texts."""
    # Validate every dataset before loading a model, so that invalid input cannot abort a long run.
    datasets = read_datasets(
        dataset_paths,
        taxonomy_path=taxonomy_path,
        mode=mode and mode.value,
        limit=limit,
        text_column=text_column,
        input_format=input_format,
    )
    off_topic_texts = read_text_sample(off_topic_path, limit, text_column, input_format) if off_topic_path else []

    from topicstream.cli.evaluation_tables import format_details, format_summary
    from topicstream.scorer.classifier import Classifier
    from topicstream.training.evaluation.evaluate import evaluate_dataset

    model_names = model_names or [os.environ.get("TOPICSTREAM_MODEL") or DEFAULT_MODEL]
    classifiers = [Classifier(name, device) for name in dict.fromkeys(model_names)]
    text_count = sum(len(dataset.texts) + len(off_topic_texts) for dataset in datasets)
    with ProgressBar("Scoring", len(classifiers) * text_count) as bar:
        results = [
            evaluate_dataset(classifier, dataset, bar.add_progress, off_topic_texts)
            for dataset in datasets
            for classifier in classifiers
        ]

    if output_format is ReportFormat.JSON or (output_format is None and not sys.stdout.isatty()):
        report = {"format_version": _REPORT_FORMAT_VERSION, "results": results}
        typer.echo(orjson.dumps(report, option=orjson.OPT_INDENT_2))
    else:
        detailed_results = results if show_details or (show_details is None and len(results) == 1) else []
        print(*map(format_details, detailed_results), format_summary(results), sep="\n\n")
