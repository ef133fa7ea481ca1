"""`replay`: resend dead letters to the input topic."""

import sys
from typing import Annotated

import orjson
import typer

from topicstream.cli.kafka import run_on_cluster
from topicstream.cli.progress import ProgressBar
from topicstream.cli.terminal import escape_control_characters, format_count
from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.reasons import REASONS

_SKIP_DESCRIPTIONS = {
    "already_replayed": "already replayed",
    "no_taxonomy": "the tenant still has no taxonomy; run `taxonomy put` and replay again",
    "failed_again": "failed again after an earlier replay; --again includes these",
    "not_an_event": "not a text event; fix the rejected taxonomy and run `taxonomy put`",
    "source_gone": "too large to copy, and Kafka no longer retains the original",
    "too_large": "larger than the input topic's max.message.bytes",
}
_ERROR_SKIP_REASONS = ("source_gone", "too_large")  # either one makes the exit status 1


def replay_dead_letters(
    reasons: Annotated[
        list[str] | None, typer.Option("--reason", help="Filter by reason code, such as unknown_tenant. Repeatable.")
    ] = None,
    tenants: Annotated[list[str] | None, typer.Option("--tenant", help="Filter by tenant. Repeatable.")] = None,
    include_repeated_failures: Annotated[
        bool, typer.Option("--again", help="Include events that failed again after an earlier replay.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the dead letters without sending them.")] = False,
) -> None:
    """Resend dead letters to the input topic. Each is sent only once, even across runs."""
    from topicstream.stream.client.replay import Replay, ReplayFilter

    if unknown_reasons := set(reasons or ()) - REASONS.keys():
        raise TopicstreamError(f"There is no reason {min(unknown_reasons)!r}. --reason accepts {', '.join(REASONS)}.")
    replay_filter = ReplayFilter(set(reasons or ()), set(tenants or ()), include_repeated_failures)
    with ProgressBar("Reading dead letters") as bar:
        report = run_on_cluster(lambda cluster: Replay(cluster, replay_filter, dry_run=dry_run).run(bar.set_progress))

    sent_count = report.sent_counts.total()
    skip_counts = {reason.name.lower(): count for reason, count in report.skipped_counts.items()}
    if sys.stdout.isatty():
        summary = f"{'Would replay' if dry_run else 'Replayed'} {format_count(sent_count, 'dead letter')}"
        breakdown = ", ".join(f"{count:,} {reason}" for reason, count in report.sent_counts.most_common())
        print(escape_control_characters(f"{summary}: {breakdown}." if breakdown else f"{summary}."))
        for reason, count in skip_counts.items():
            print(f"Skipped {count:,}: {_SKIP_DESCRIPTIONS[reason]}.")
    else:
        fields = {
            "replayed": sent_count,
            "by_reason": dict(report.sent_counts),
            "left": skip_counts,
            "dry_run": dry_run,
        }
        print(orjson.dumps(fields).decode())
    errors = [
        f"{skip_counts[reason]:,} {_SKIP_DESCRIPTIONS[reason]}"
        for reason in _ERROR_SKIP_REASONS
        if reason in skip_counts
    ]
    if errors:
        raise TopicstreamError(f"Some dead letters cannot be replayed: {'; '.join(errors)}.")
