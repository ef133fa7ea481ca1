"""Opens a single broker connection through aiokafka's internal connection class."""

from typing import Any

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest


async def probe_first_server(client_options: dict[str, Any], timeout_ms: int) -> None:
    """Send a metadata request to the first bootstrap server in `client_options`, and let any error propagate.

    aiokafka's public clients raise the same error for every failed start, and discard the socket, TLS or SASL error.
    """
    connection_options = dict(client_options)
    host, port, _ = collect_hosts(connection_options.pop("bootstrap_servers"), randomize=False)[0]
    connection = await create_conn(host, port, request_timeout_ms=timeout_ms, **connection_options)
    try:
        await connection.send(MetadataRequest([]))
    finally:
        connection.close()
