"""`tail`: print topic events or dead letters."""

import sys
from typing import TYPE_CHECKING, Annotated

import orjson
import typer

from topicstream.cli.kafka import run_on_cluster
from topicstream.cli.options import OutputFormatOption
from topicstream.cli.output import OutputFormat, open_event_writer
from topicstream.cli.terminal import escape_control_characters, print_status
from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.stream.kafka.dead_letters import DeadLetter
from topicstream.stream.kafka.records import format_record_location

if TYPE_CHECKING:
    from aiokafka import ConsumerRecord

    from topicstream.stream.kafka.cluster import Cluster

OutputLine = tuple[str | None, bytes]
"""A record's tenant, and the record as one line of JSON."""

_REQUIRED_EVENT_FIELDS = {"id", "tenant", "topics", "taxonomy_version", "model", "flags"}
_DEAD_LETTER_FIELDS = ("reason", "message", "tenant", "topic", "partition", "offset")
_MAX_VALUE_PREVIEW_CHARS = 200


def tail_topic(
    tenant: Annotated[str | None, typer.Option(help="Filter by tenant.")] = None,
    show_dead_letters: Annotated[
        bool, typer.Option("--dead-letters", help="Print dead letters instead of topic events.")
    ] = False,
    from_beginning: Annotated[bool, typer.Option("--from-beginning", help="Start at the earliest offset.")] = False,
    follow: Annotated[
        bool, typer.Option(help="Wait for new records. --no-follow prints the existing records and exits.")
    ] = True,
    limit: Annotated[int | None, typer.Option(min=1, help="Exit after printing this many records.")] = None,
    output_format: OutputFormatOption = None,
) -> None:
    """Print topic events as they are published, until Ctrl-C."""
    if show_dead_letters and output_format is OutputFormat.CSV:
        raise TopicstreamError("--dead-letters supports --format table or jsonl, not csv.")
    output_format = output_format or (OutputFormat.TABLE if sys.stdout.isatty() else OutputFormat.JSONL)
    parse_record = _parse_dead_letter if show_dead_letters else _parse_topic_event

    async def print_records(cluster: "Cluster") -> None:
        topic = cluster.settings.dead_letter_topic if show_dead_letters else cluster.settings.output_topic
        reader = await cluster.open_reader(topic)
        offset_ranges = await reader.fetch_offset_ranges()
        start_offsets = {
            partition: offsets.start if from_beginning else offsets.stop for partition, offsets in offset_ranges.items()
        }
        if follow:
            print_status(f"Watching {topic}. Press Ctrl-C to stop.")
        remaining_count = limit or sys.maxsize
        with open_event_writer(output_format) as writer:
            async for records in (
                reader.follow_partitions(start_offsets) if follow else reader.read_ranges(offset_ranges)
            ):
                parsed_records = filter(None, map(parse_record, records))
                lines = [line for line_tenant, line in parsed_records if tenant in (None, line_tenant)]
                del lines[remaining_count:]
                if show_dead_letters and output_format is OutputFormat.TABLE:
                    print(*map(_format_dead_letter, lines), sep="", end="", flush=True)
                else:
                    writer.write([(line, None) for line in lines])
                remaining_count -= len(lines)
                if not remaining_count:
                    return

    run_on_cluster(print_records)


def _parse_topic_event(record: "ConsumerRecord") -> OutputLine | None:
    try:
        event = orjson.loads(record.value or b"")
    except orjson.JSONDecodeError:
        event = None
    if isinstance(event, dict) and event.keys() >= _REQUIRED_EVENT_FIELDS:
        return event["tenant"], record.value.replace(b"\n", b"")
    print_status(f"The record at {format_record_location(record)} is not a topic event.")
    return None


def _parse_dead_letter(record: "ConsumerRecord") -> OutputLine | None:
    try:
        dead_letter = DeadLetter.from_record(record)
    except InvalidInputError as error:
        print_status(str(error))
        return None
    fields = {name: getattr(dead_letter, name) for name in _DEAD_LETTER_FIELDS}
    for name, data in (("key", record.key), ("value", record.value)):
        fields[name] = None if data is None else data.decode(errors="backslashreplace")
    return dead_letter.tenant, orjson.dumps(fields | {"omitted": dead_letter.omitted})


def _format_dead_letter(json_line: bytes) -> str:
    fields = orjson.loads(json_line)
    tenant_suffix = f"  tenant {fields['tenant']}" if fields["tenant"] else ""
    value = "(too large to copy)" if fields["omitted"] else fields["value"] or "(no value)"
    lines = [
        f"{fields['reason']}  {fields['topic']}:{fields['partition']}:{fields['offset']}{tenant_suffix}",
        f"  {fields['message']}",
        f"  {value[:_MAX_VALUE_PREVIEW_CHARS]}{'…' if len(value) > _MAX_VALUE_PREVIEW_CHARS else ''}",
    ]
    return "".join(f"{escape_control_characters(line)}\n" for line in lines)
