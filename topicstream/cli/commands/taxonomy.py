"""`taxonomy put`, `get`, `list` and `delete`: manage the taxonomy table in Kafka."""

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import orjson
import typer

from topicstream.cli.kafka import parse_tenant_argument, run_on_cluster
from topicstream.cli.options import TaxonomyFileArgument
from topicstream.cli.terminal import escape_control_characters, format_count, format_table, print_status
from topicstream.files.taxonomies import read_taxonomy
from topicstream.schemas.errors import TopicstreamError

if TYPE_CHECKING:
    from topicstream.stream.kafka.cluster import Cluster
    from topicstream.stream.taxonomies.table import TableEntry

_DEFAULT_TIMEOUT_SECONDS = 20

TenantArgument = Annotated[str, typer.Argument(metavar="TENANT", callback=parse_tenant_argument)]
TimeoutOption = Annotated[
    float, typer.Option("--timeout", min=0, help="Seconds to wait for a worker to apply the update.")
]


def put_taxonomy(
    tenant: TenantArgument,
    taxonomy_path: TaxonomyFileArgument,
    timeout_seconds: TimeoutOption = _DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Set a tenant's taxonomy, wait until it is in the table, and print its version."""
    from topicstream.stream.taxonomies.repository import update_taxonomies

    taxonomy = read_taxonomy(taxonomy_path)
    run_on_cluster(lambda cluster: update_taxonomies(cluster, {tenant: taxonomy}, timeout_seconds))
    print_status(f"Stored the taxonomy of {tenant}, with {format_count(len(taxonomy.labels), 'label')}. Version:")
    print(taxonomy.version)


def print_taxonomy(tenant: TenantArgument) -> None:
    """Print a tenant's taxonomy as JSON that `put` accepts."""
    entries = run_on_cluster(lambda cluster: cluster.read_table())
    document = _require_entry(entries, tenant).parse_taxonomy().to_json(readable=True)
    if sys.stdout.isatty():
        print(*map(escape_control_characters, document.decode().split("\n")[:-1]), sep="\n")
    else:
        sys.stdout.buffer.writelines(document.splitlines(keepends=True))


def list_taxonomies() -> None:
    """List the tenants that have a taxonomy."""
    entries = run_on_cluster(lambda cluster: cluster.read_table())
    rows = [_summarize_entry(entries[tenant]) for tenant in sorted(entries)]
    if not rows:
        print_status("No tenant has a taxonomy.")
    elif sys.stdout.isatty():
        header = [name.upper() for name in rows[0]]
        cells = ([str(value) for value in row.values()] for row in rows)
        print(format_table(header, cells, text_column_count=len(header)))
    else:
        sys.stdout.buffer.writelines(orjson.dumps(row) + b"\n" for row in rows)


def delete_taxonomy(tenant: TenantArgument, timeout_seconds: TimeoutOption = _DEFAULT_TIMEOUT_SECONDS) -> None:
    """Delete a tenant's taxonomy. The tenant's events then become dead letters."""
    from topicstream.stream.taxonomies.repository import update_taxonomies

    async def delete_entry(cluster: "Cluster") -> None:
        _require_entry(await cluster.read_table(), tenant)
        await update_taxonomies(cluster, {tenant: None}, timeout_seconds)

    run_on_cluster(delete_entry)
    print_status(f"Deleted the taxonomy of {tenant}.")


def _require_entry(entries: "dict[str, TableEntry]", tenant: str) -> "TableEntry":
    if tenant not in entries:
        raise TopicstreamError(f"The tenant {tenant!r} has no taxonomy. `topicstream taxonomy list` lists the tenants.")
    return entries[tenant]


def _summarize_entry(entry: "TableEntry") -> dict[str, object]:
    fields = orjson.loads(entry.json or b"")
    return {
        "tenant": entry.tenant,
        "version": entry.version,
        "labels": len(fields["labels"]),
        "mode": fields["mode"],
        "tuned": "tuned" in fields,
        "updated": datetime.fromtimestamp(entry.update_timestamp / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
