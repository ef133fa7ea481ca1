"""`demo`: run a worker on an embedded broker."""

import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topicstream.cli.environment import validate_service_variables
from topicstream.cli.options import DeviceOption, InputFormatOption, ModelOption, TaxonomyFileOption, TextColumnOption
from topicstream.cli.output import open_event_writer
from topicstream.cli.rows import open_rows, validate_stdin_usage
from topicstream.cli.terminal import format_count, print_status
from topicstream.files.taxonomies import read_taxonomy
from topicstream.files.texts import Row
from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.model_names import DEFAULT_MODEL
from topicstream.stream.demo import samples

if TYPE_CHECKING:
    from topicstream.stream.demo.row_sender import RowSender

_RESEND_INTERVAL_SECONDS = 1.5


def run_demo_command(
    input_path: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE", exists=True, dir_okay=False, allow_dash=True, help="The texts, or - for standard input."
        ),
    ] = None,
    taxonomy_path: TaxonomyFileOption = None,
    serve_playground: Annotated[
        bool, typer.Option("--serve", help="After sending the texts, serve the playground until Ctrl-C.")
    ] = False,
    model: ModelOption = DEFAULT_MODEL,
    device: DeviceOption = "auto",
    text_column: TextColumnOption = None,
    input_format: InputFormatOption = None,
) -> None:
    """Run a worker on an embedded broker, send texts to it, and print the topic events."""
    validate_service_variables()
    validate_stdin_usage(input_path, taxonomy_path)
    taxonomy = read_taxonomy(taxonomy_path) if taxonomy_path else samples.NEWS_TAXONOMY
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sender: RowSender | None = None

    def flush_sender() -> None:
        if sender:
            sender.flush()

    with ExitStack() as stack:
        if input_path:
            with open_rows(
                input_path, text_column, input_format, on_wait=flush_sender, show_progress=not sys.stdout.isatty()
            ) as rows:
                first_rows = list(islice(rows, 1))  # an invalid file fails here, before the model loads
                sender, playground_url = _start_demo(stack, model, device, taxonomy, serve_playground)
                sender.send_rows(chain(first_rows, rows), taxonomy)
        else:
            sender, playground_url = _start_demo(stack, model, device, taxonomy, serve_playground)
            if taxonomy_path:
                sender.send_rows(_build_rows(None, samples.NEWS_TEXTS + samples.HELP_TEXTS), taxonomy)
            else:
                _run_sample_scenario(sender)
        if playground_url:
            _serve_until_interrupted(sender, playground_url)
        elif not input_path and not taxonomy_path:
            print_status("")
            print_status(
                "Next: `topicstream demo FILE --taxonomy FILE` for your own texts, or `--serve` for the playground."
            )
    if sender.error_count:
        raise TopicstreamError(
            f"{format_count(sender.error_count, 'text')} produced no topic event. See the errors above."
        )


def _start_demo(
    stack: ExitStack, model: str, device: str, taxonomy: Taxonomy, serve_playground: bool
) -> tuple["RowSender", str | None]:
    """Start the broker and worker on `stack`. Return the sender, and the playground's URL if `serve_playground`."""
    print_status(f"Loading the model {model}. It is downloaded on first use.")
    from yarl import URL

    from topicstream.scorer.classifier import Classifier
    from topicstream.stream.client.blocking import enter_on_background_loop
    from topicstream.stream.demo.row_sender import RowSender
    from topicstream.stream.demo.service import build_demo_settings, run_demo
    from topicstream.stream.logs import configure_logging

    settings = build_demo_settings(http_enabled=serve_playground)
    configure_logging(settings.log_level if "log_level" in settings.model_fields_set else "error", settings.log_format)
    playground_url = None
    if serve_playground:
        settings.http_port = _find_available_port(settings.http_host, settings.http_port)
        playground_url = str(URL.build(scheme="http", host=settings.http_host, port=settings.http_port, path="/"))
    model_names = dict.fromkeys([model, *(settings.playground_models if serve_playground else [])])
    classifiers = {name: Classifier(name, device) for name in model_names}
    print_status("Starting a worker on an embedded Kafka broker.")
    portal, demo = stack.enter_context(enter_on_background_loop(run_demo(settings, classifiers)))
    writer = stack.enter_context(open_event_writer(taxonomy=taxonomy))
    return RowSender(portal, demo, writer.write, _print_row_error), playground_url


def _find_available_port(host: str, preferred_port: int) -> int:
    """Return `preferred_port`, or an ephemeral port if it is in use, for example by a worker on this machine."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.create_server((host, preferred_port), family=family) as server:
        return int(server.getsockname()[1])
    with socket.create_server((host, 0), family=family) as server:
        return int(server.getsockname()[1])


def _run_sample_scenario(sender: "RowSender") -> None:
    """Tag the texts of two sample tenants, then update one taxonomy and tag its last text again."""
    sender.put_taxonomies(
        {samples.NEWSROOM_TENANT: samples.NEWS_TAXONOMY, samples.HELPDESK_TENANT: samples.HELP_TAXONOMY}
    )
    for tenant, taxonomy, texts in (
        (samples.NEWSROOM_TENANT, samples.NEWS_TAXONOMY, samples.NEWS_TEXTS),
        (samples.HELPDESK_TENANT, samples.HELP_TAXONOMY, samples.HELP_TEXTS),
    ):
        _print_heading(f"The tenant {tenant} has the labels: {', '.join(label.name for label in taxonomy.labels)}")
        sender.send_rows(_build_rows(tenant, texts), taxonomy)
    _print_heading(
        f"{samples.HELPDESK_TENANT} adds the label {samples.ADDED_LABEL}, without a restart or training. "
        "Resending a text:"
    )
    sender.replace_taxonomy(samples.HELPDESK_TENANT, samples.CHANGED_HELP_TAXONOMY)
    rows = _build_rows(samples.HELPDESK_TENANT, samples.HELP_TEXTS[-1:], first_id=len(samples.HELP_TEXTS) + 1)
    sender.send_rows(rows, samples.CHANGED_HELP_TAXONOMY)


def _serve_until_interrupted(sender: "RowSender", playground_url: str) -> None:
    with suppress(KeyboardInterrupt):
        print_status("")
        print_status(f"The playground is at {playground_url} until Ctrl-C.")
        for event in cycle(sender.recent_events):  # generates traffic for the playground's live view
            time.sleep(_RESEND_INTERVAL_SECONDS)
            sender.tag_event(event)
        signal.pause()


def _build_rows(tenant: str | None, texts: list[str], first_id: int = 1) -> Iterator[Row]:
    return (Row(row_id, str(row_id), text, tenant) for row_id, text in enumerate(texts, first_id))


def _print_row_error(line_number: int, message: str) -> None:
    print_status(f"Line {line_number}: {message}")


def _print_heading(message: str) -> None:
    for line in ("", message, ""):
        print_status(line)
