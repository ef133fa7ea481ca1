"""`taxonomy check` and `taxonomy tune`: diagnose a taxonomy, and fit it to a sample of texts."""

import heapq
import random
import sys
from pathlib import Path
from typing import Annotated

import orjson
import typer

from topicstream.cli.kafka import load_kafka_settings
from topicstream.cli.options import DeviceOption, InputFormatOption, ModelOption, TaxonomyFileArgument, TextColumnOption
from topicstream.cli.progress import ProgressBar
from topicstream.cli.rows import open_rows, validate_output_path, validate_stdin_usage
from topicstream.cli.terminal import escape_control_characters, format_count, print_status
from topicstream.files.taxonomies import read_taxonomy
from topicstream.files.texts import Row, TextFormat
from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.model_names import DEFAULT_MODEL
from topicstream.scorer.storage.atomic_write import write_atomically

_DEFAULT_SAMPLE_SIZE = 5000
_MAX_SAMPLE_SIZE = 20_000

TextsOption = Annotated[
    Path | None,
    typer.Option("--texts", exists=True, dir_okay=False, allow_dash=True, help="A file of the tenant's texts."),
]
TenantOption = Annotated[
    str | None, typer.Option("--tenant", help="Read this tenant's recent events from Kafka instead of --texts.")
]
SampleSizeOption = Annotated[
    int, typer.Option("--limit", min=1, max=_MAX_SAMPLE_SIZE, help="Use a random sample of at most this many texts.")
]


def check_taxonomy_file(
    taxonomy_path: TaxonomyFileArgument,
    texts_path: TextsOption = None,
    tenant: TenantOption = None,
    sample_size: SampleSizeOption = _DEFAULT_SAMPLE_SIZE,
    model: ModelOption = DEFAULT_MODEL,
    device: DeviceOption = "auto",
    text_column: TextColumnOption = None,
    input_format: InputFormatOption = None,
) -> None:
    """Validate a taxonomy. Warn of labels that are similar or easily misread and, given texts, rare or ubiquitous."""
    validate_stdin_usage(texts_path, taxonomy_path)
    taxonomy = read_taxonomy(taxonomy_path)
    rows = _sample_rows(texts_path, tenant, sample_size, text_column, input_format)

    from topicstream.scorer.classifier import Classifier
    from topicstream.scorer.models.cascade import get_bi_encoder
    from topicstream.scorer.tuning.check import check_taxonomy

    classifier = Classifier(model, device)
    # A cross-encoder has no label embeddings to compare, so the default bi-encoder checks the label texts instead.
    bi_encoder = get_bi_encoder(classifier.model) or get_bi_encoder(Classifier(DEFAULT_MODEL, device).model)
    assert bi_encoder
    classifier.prepare(taxonomy)
    results = classifier.classify([row.text for row in rows], taxonomy)
    findings = check_taxonomy(taxonomy, classifier.model, bi_encoder, results)
    for finding in findings:
        if sys.stdout.isatty():
            typer.echo(escape_control_characters(f"Warning: {finding.message}"))
        else:
            typer.echo(orjson.dumps(finding))
    summary = f"{format_count(len(taxonomy.labels), 'label')}, {format_count(len(findings), 'warning')}"
    print_status(f"The taxonomy is valid: {summary}.")


def tune_taxonomy_file(
    taxonomy_path: TaxonomyFileArgument,
    output_path: Annotated[Path, typer.Option("--out", dir_okay=False, help="The .json file for the tuned taxonomy.")],
    texts_path: TextsOption = None,
    tenant: TenantOption = None,
    sample_size: SampleSizeOption = _DEFAULT_SAMPLE_SIZE,
    model: ModelOption = DEFAULT_MODEL,
    device: DeviceOption = "auto",
    text_column: TextColumnOption = None,
    input_format: InputFormatOption = None,
) -> None:
    """Fit a taxonomy to a sample of the tenant's texts. Labelled rows are used as supervision."""
    if texts_path is None and tenant is None:
        raise TopicstreamError("Tuning needs texts. Pass --texts FILE or --tenant NAME.")
    if output_path.suffix.lower() != ".json":
        raise TopicstreamError(f"--out must be a .json file, not {output_path}.")
    validate_output_path(output_path, texts_path)
    validate_stdin_usage(texts_path, taxonomy_path)
    taxonomy = read_taxonomy(taxonomy_path)
    rows = _sample_rows(texts_path, tenant, sample_size, text_column, input_format)

    from topicstream.schemas.dataset import build_labelled_dataset
    from topicstream.scorer.classifier import Classifier
    from topicstream.scorer.tuning.tune import tune_taxonomy

    labelled_count = sum(bool(row.labels) for row in rows)
    gold_labels = build_labelled_dataset(str(texts_path), rows, taxonomy).gold if labelled_count else None
    classifier = Classifier(model, device)
    texts = [row.text for row in rows]
    with ProgressBar("Tuning", len(texts)) as bar:
        tuned_taxonomy = tune_taxonomy(classifier, taxonomy, texts, gold_labels, bar.add_progress)
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(tuned_taxonomy.to_json(readable=True))
    summary = f"{format_count(len(texts), 'text')} ({labelled_count:,} labelled)"
    print_status(f"Tuned on {summary} and wrote {output_path}. Publish it with `topicstream taxonomy put`.")


def _sample_rows(
    texts_path: Path | None,
    tenant: str | None,
    sample_size: int,
    text_column: str | None,
    input_format: TextFormat | None,
) -> list[Row]:
    """Return up to `sample_size` rows: the latest texts of `tenant`, or a seeded random sample of `texts_path`.

    The sample includes unlabelled rows only if the file has fewer than `sample_size` labelled rows.
    """
    if texts_path and tenant:
        raise TopicstreamError("Pass --texts or --tenant, not both.")
    if tenant:
        from topicstream.stream.client.recent_texts import fetch_recent_texts

        if not (texts := fetch_recent_texts(load_kafka_settings(), tenant, sample_size)):
            raise TopicstreamError(f"Kafka has no recent events for the tenant {tenant!r}.")
        return [Row(row_id, str(row_id), text) for row_id, text in enumerate(texts, 1)]
    if texts_path is None:
        return []
    rng = random.Random(0)
    with open_rows(texts_path, text_column, input_format, fail_on_invalid_rows=False) as rows:
        sample = heapq.nlargest(sample_size, rows, key=lambda row: bool(row.labels) + rng.random())
    return sorted(sample, key=lambda row: row.line_number)
