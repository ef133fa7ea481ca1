"""librdkafka's mock broker, which implements the Kafka protocol on loopback and stores records in memory.

It is started through the C API (rdkafka_mock.h), because confluent-kafka has no setting for its initial rebalance
delay of 3 s.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import CDLL, c_char_p, c_size_t, c_void_p

from confluent_kafka import cimpl

from topicstream.schemas.errors import TopicstreamError

RETAINED_BYTES = 5 * 2**20
"""The retention limit of each partition.

Above it the broker deletes the oldest batches, consumed or not. If only the newest batch remains, that is lost too.
"""

_RD_KAFKA_PRODUCER = 0


@contextmanager
def run_embedded_broker() -> Iterator[str]:
    """Start the broker, yield its `host:port`, and stop it on exit."""
    library = CDLL(cimpl.__file__)  # also resolves the symbols of librdkafka, which the extension links against
    for function in (library.rd_kafka_conf_new, library.rd_kafka_new, library.rd_kafka_mock_cluster_new):
        function.restype = c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = c_char_p

    with ExitStack() as stack:
        config = _check_pointer(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(config, b"log_level", b"0", None, c_size_t(0))
        client_handle = _check_pointer(library.rd_kafka_new(_RD_KAFKA_PRODUCER, config, None, c_size_t(0)))
        stack.callback(library.rd_kafka_destroy, client_handle)
        cluster = _check_pointer(library.rd_kafka_mock_cluster_new(client_handle, 1))
        stack.callback(library.rd_kafka_mock_cluster_destroy, cluster)
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0)
        yield library.rd_kafka_mock_cluster_bootstraps(cluster).decode()


def _check_pointer(pointer: int | None) -> c_void_p:
    if pointer is None:
        raise TopicstreamError("The embedded broker did not start. It must be able to listen on a loopback port.")
    return c_void_p(pointer)
