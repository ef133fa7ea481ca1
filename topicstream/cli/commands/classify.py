"""`classify`: classify the texts in a file, without Kafka."""

import csv
import sys
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from topicstream.cli.options import (
    DeviceOption,
    InputFormatOption,
    ModelOption,
    OutputFormatOption,
    SelectionMode,
    TaxonomyFileOption,
    TextColumnOption,
    TextFileArgument,
)
from topicstream.cli.output import open_event_writer
from topicstream.cli.rows import open_rows, validate_output_path, validate_stdin_usage
from topicstream.files.taxonomies import read_taxonomy
from topicstream.row_classifier import RowClassifier
from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy, parse_taxonomy
from topicstream.scorer.model_names import DEFAULT_MODEL


def classify_texts(
    input_path: TextFileArgument = None,
    labels: Annotated[str | None, typer.Option(help='Comma-separated labels, such as Sports,"Arts, culture".')] = None,
    taxonomy_path: TaxonomyFileOption = None,
    mode: Annotated[
        SelectionMode | None, typer.Option(help="multi: every label that fits. single: the best label.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="The lowest confidence of a topic.", show_default="the taxonomy's, or the model's"
        ),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="Select topics by score: the lowest score of a topic.")
    ] = None,
    max_topics: Annotated[int | None, typer.Option(min=1, help="Overrides the taxonomy's max_topics.")] = None,
    max_depth: Annotated[
        int | None, typer.Option(min=1, help="The deepest level of a topic. Root labels are at level 1.")
    ] = None,
    clean_text: Annotated[
        bool | None,
        typer.Option(
            "--clean-text/--no-clean-text",
            help="Remove markup, quoted replies, signatures, disclaimers and URLs before scoring.",
            show_default="the taxonomy's, or on",
        ),
    ] = None,
    model: ModelOption = DEFAULT_MODEL,
    device: DeviceOption = "auto",
    text_column: TextColumnOption = None,
    input_format: InputFormatOption = None,
    output_format: OutputFormatOption = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", dir_okay=False, help="The output file: .csv or .jsonl.")
    ] = None,
) -> None:
    """Classify each text in a file or on standard input. Does not need Kafka."""
    input_path = input_path or Path("-")
    validate_stdin_usage(input_path, taxonomy_path)
    options = {
        "mode": mode and mode.value,
        "min_confidence": min_confidence,
        "threshold": threshold,
        "max_topics": max_topics,
        "max_depth": max_depth,
        "clean_text": clean_text,
    }
    taxonomy = _load_taxonomy(labels, taxonomy_path)
    if overrides := {field: value for field, value in options.items() if value is not None}:
        taxonomy = parse_taxonomy(taxonomy.to_dict() | overrides)
    if output_path:
        if output_path.suffix.lower() in (".xlsx", ".xls", ".tsv", ".gz"):
            raise TopicstreamError(f"--out supports .csv (for spreadsheets) and .jsonl, not {output_path.suffix}.")
        validate_output_path(output_path, input_path, taxonomy_path)

    classifier = RowClassifier(model, device, taxonomy)
    show_progress = output_path is not None or not sys.stdout.isatty()
    with open_rows(
        input_path, text_column, input_format, on_wait=classifier.handle_idle_input, show_progress=show_progress
    ) as rows:
        # Read one row before loading the model, so that an invalid file fails fast. Do both before opening the output
        # file, so that neither failure truncates it.
        first_rows = list(islice(rows, 1))
        classifier.prepare_model()
        with open_event_writer(output_format, output_path, taxonomy) as writer:
            classifier.classify_rows(chain(first_rows, rows), writer.write)


def _load_taxonomy(labels: str | None, taxonomy_path: Path | None) -> Taxonomy:
    if taxonomy_path is not None and labels is None:
        return read_taxonomy(taxonomy_path)
    if labels is None or taxonomy_path is not None:
        raise TopicstreamError("Pass either --labels a,b,c or --taxonomy FILE.")
    names = chain.from_iterable(csv.reader(labels.splitlines(), skipinitialspace=True))
    return parse_taxonomy({"labels": list(dict.fromkeys(name.strip() for name in names if name.strip()))})
