"""`send`: write the texts in a file to Kafka as text events."""

from collections.abc import Iterable
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from topicstream.cli.kafka import load_kafka_settings, parse_tenant_argument
from topicstream.cli.options import InputFormatOption, TextColumnOption, TextFileArgument
from topicstream.cli.rows import open_rows
from topicstream.cli.terminal import format_count, print_status
from topicstream.files.texts import Row
from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.schemas.events import serialize_text_event


class KeyField(StrEnum):
    NONE = "none"
    TENANT = "tenant"
    ID = "id"


def send_texts(
    input_path: TextFileArgument = None,
    tenant: Annotated[
        str | None,
        typer.Option(
            callback=parse_tenant_argument, help="The tenant of every event.", show_default="each row's tenant"
        ),
    ] = None,
    key_field: Annotated[
        KeyField, typer.Option("--key", help="The record key. One worker processes events with the same key in order.")
    ] = KeyField.NONE,
    text_column: TextColumnOption = None,
    input_format: InputFormatOption = None,
) -> None:
    """Send each text in a file, or on standard input, to the workers."""
    from topicstream.stream.client.blocking import enter_on_background_loop
    from topicstream.stream.client.chunked_sender import ChunkedSender
    from topicstream.stream.kafka.cluster import connect_cluster
    from topicstream.stream.kafka.writer import WriterRecord

    rejected_count = 0

    def reject_row(line_number: int, message: str) -> None:
        nonlocal rejected_count
        rejected_count += 1
        print_status(f"Line {line_number}: {message}")

    def send_rows(rows: Iterable[Row], sender: ChunkedSender) -> None:
        for index, row in enumerate(rows):
            if event_tenant := tenant or row.tenant:
                try:
                    value = serialize_text_event(row.id, event_tenant, row.text, row.metadata)
                except InvalidInputError as error:
                    reject_row(row.line_number, str(error))
                    continue
                key = event_tenant if key_field is KeyField.TENANT else row.id
                sender.add_record(
                    row.line_number, WriterRecord(None if key_field is KeyField.NONE else key.encode(), value)
                )
            elif index:
                reject_row(row.line_number, "The row has no tenant.")
            else:
                raise TopicstreamError("The first row has no tenant. Set the tenant of every row with --tenant.")
        sender.flush()

    settings = load_kafka_settings()
    with enter_on_background_loop(connect_cluster(settings)) as (portal, cluster):
        portal.call(cluster.create_service_topics, settings.text_topic)
        writer = portal.call(cluster.open_writer, settings.text_topic)
        sender = ChunkedSender(partial(portal.start_task_soon, writer.write_records), reject_row)
        with open_rows(input_path, text_column, input_format, on_wait=sender.flush) as rows:
            try:
                send_rows(rows, sender)
            finally:
                _print_summary(sender.sent_count, sender.first_unacknowledged_line)
    if rejected_count:
        raise TopicstreamError(f"{format_count(rejected_count, 'row')} could not be sent. See the errors above.")


def _print_summary(sent_count: int, first_unacknowledged_line: int | None) -> None:
    summary = f"Sent {format_count(sent_count, 'event')}."
    if first_unacknowledged_line is not None:
        summary += f" Rows from line {first_unacknowledged_line:,} on were not acknowledged."
    print_status(summary)
