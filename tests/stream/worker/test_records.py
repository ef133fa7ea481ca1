"""Invalid and edge-case records. All tests share one worker, which must stay healthy throughout."""

import asyncio
import gzip
import json
import struct
import uuid

import orjson
import pytest
from aiokafka import TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from confluent_kafka import murmur2

from tests.support.deployment import Deployment
from tests.support.fake_classifier import OVERSIZED_PREFIX, POISON_PREFIX
from tests.support.waiting import wait_until
from topicstream.schemas import limits

SECRET = "must-not-be-logged"
MAX_OUTPUT_BYTES = 20_000
MAX_DEAD_LETTER_BYTES = 100_000


@pytest.fixture(scope="module")
def shared_deployment(kafka, tmp_path_factory):
    with Deployment(kafka, tmp_path_factory.mktemp("records"), unknown_tenant_grace=1).create_topics() as deployment:
        deployment.configure_topic(deployment.settings.output_topic, {"max.message.bytes": str(MAX_OUTPUT_BYTES)})
        deployment.configure_topic(
            deployment.settings.dead_letter_topic, {"max.message.bytes": str(MAX_DEAD_LETTER_BYTES)}
        )
        deployment.put_taxonomy("acme", ["Sports"])
        deployment.put_taxonomy("42", ["Numbers"])
        deployment.start_worker(log_format="json", http_token=SECRET)
        yield deployment


@pytest.fixture
def deployment(shared_deployment):
    """Yield the shared deployment, then assert that its worker is healthy and its log is JSON with no secret."""
    yield shared_deployment
    [worker] = shared_deployment.workers
    assert not worker.get_problems("/healthz")
    assert SECRET not in worker.log
    assert all(json.loads(line).keys() == {"time", "level", "logger", "message"} for line in worker.log.splitlines())


def make_event(**fields):
    return {"id": uuid.uuid4().hex, "tenant": "acme", "text": SECRET} | fields


def wait_for_results(deployment, *events):
    return [deployment.results.wait_for_event(event["id"]) for event in events]


def assert_tagged(deployment, *events):
    assert [result.first_topic_id for result in wait_for_results(deployment, *events)] == ["Sports"] * len(events)


def send_between_valid_events(deployment, value, **options):
    """Send `value` between two valid events, assert that those are tagged, and return the dead letter for `value`."""
    initial_count = len(deployment.dead_letters.read_all_records())
    previous_event, next_event = make_event(), make_event()
    deployment.produce_record(deployment.settings.text_topic, previous_event, partition=0)
    deployment.produce_record(deployment.settings.text_topic, value, partition=0, **options)
    deployment.send_events(next_event, partition=0)
    assert_tagged(deployment, previous_event, next_event)
    [dead_letter] = deployment.dead_letters.wait_for_records(initial_count + 1)[initial_count:]
    return dead_letter


def build_batch_with_latin1_header(events, use_gzip):
    """Build a record batch of three `events` in which the second has a header name that is not valid UTF-8.

    No client library writes such a name, so this edits a valid batch and recomputes its length and checksum.
    """
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**20)
    for offset, (event, header_name) in enumerate(zip(events, ["a", "caf?", "b"], strict=True)):
        builder.append(offset, None, None, orjson.dumps(event), [(header_name, b"1")])
    valid_batch = bytes(builder.build())
    # The 61-byte batch header has the length at byte 8, the checksum at byte 17 and the attributes at byte 21.
    header, records = valid_batch[:61], valid_batch[61:].replace(b"caf?", "café".encode("latin-1"))
    assert header + records != valid_batch
    batch = bytearray(header + (gzip.compress(records) if use_gzip else records))
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">h", batch, 21, 1 if use_gzip else 0)
    struct.pack_into(">I", batch, 17, calc_crc32c(bytes(batch[21:])))
    return bytes(batch)


async def produce_raw_batch(settings, batch):
    client = AIOKafkaClient(bootstrap_servers=settings.servers)
    await client.bootstrap()
    await client.set_topics([settings.text_topic])
    leader = client.cluster.leader_for_partition(TopicPartition(settings.text_topic, 0))
    await client.send(leader, ProduceRequest(None, -1, 10_000, [(settings.text_topic, [(0, batch)])]))
    await client.close()


def test_topic_event_keeps_input_key_and_metadata(deployment):
    event = make_event(metadata={"url": "x", "tags": [1, None]}, extra="ignored")
    deployment.send_events(event, key=b"user-7")
    [result] = wait_for_results(deployment, event)
    assert result.message.key() == b"user-7"
    assert result.partition == murmur2(b"user-7", deployment.settings.partitions)
    assert result.json["metadata"] == event["metadata"]


def test_topic_event_has_only_cloudevents_and_trace_headers(deployment):
    event = make_event()
    traceparent = b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
    deployment.send_events(event, headers=[("traceparent", traceparent), ("authorization", SECRET)])
    [result] = wait_for_results(deployment, event)
    headers = result.headers
    assert headers.pop("ce_id").startswith(deployment.settings.text_topic.encode())
    assert headers == {
        "ce_specversion": b"1.0",
        "ce_type": b"topicstream.topics.v1",
        "ce_source": f"/topicstream/{deployment.settings.text_topic}".encode(),
        "content-type": b"application/json",
        "traceparent": traceparent,
    }


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (make_event(text=" \n"), "empty_text"),
        (None, "invalid_event"),
        (b"null", "invalid_event"),
        (orjson.dumps([SECRET]), "invalid_event"),
        (orjson.dumps(make_event())[:-3], "invalid_json"),
        (b'{"tenant": "acme", "text": "caf\xe9"}', "invalid_encoding"),
        (rb'{"tenant": "acme", "text": "\ud800"}', "invalid_encoding"),
        (b'{"tenant": "acme", "text": "a", "metadata": ' + b"[" * 300 + b"]" * 300 + b"}", "too_deep"),
        (make_event(text=f"{POISON_PREFIX} {SECRET}"), "unscorable"),
        (make_event(tenant=SECRET), "unknown_tenant"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_record_between_valid_events_becomes_dead_letter(deployment, value, reason):
    value = orjson.dumps(value) if isinstance(value, dict) else value
    input_offsets = []
    dead_letter = send_between_valid_events(
        deployment,
        value,
        headers=[("custom", b"\xff")],
        on_delivery=lambda _, message: input_offsets.append(message.offset()),
    )
    assert (dead_letter.message.key(), dead_letter.message.value(), dead_letter.reason) == (None, value, reason)
    headers = dead_letter.headers
    assert headers["custom"] == b"\xff"
    assert headers["error.topic"].decode() == deployment.settings.text_topic
    assert (int(headers["error.partition"]), int(headers["error.offset"])) == (0, input_offsets[0])
    assert headers["error.message"].endswith(b".")


def test_event_with_numeric_id_and_tenant_is_tagged(deployment):
    deployment.send_events(b'{"id": 123456789012345678901234, "tenant": 42, "text": "x"}')
    assert deployment.results.wait_for_event("123456789012345678901234").first_topic_id == "Numbers"


def test_event_with_confluent_framing_is_tagged(deployment):
    event = make_event()
    deployment.send_events(b"\0\0\0\0\7" + orjson.dumps(event))
    assert_tagged(deployment, event)


def test_event_with_binary_key_and_header_values_is_tagged(deployment):
    event = make_event()
    deployment.send_events(
        event, key=b"\xff\x00", headers=[("a", b"\xff\xfe"), ("b", None), ("topicstream.origin", b"\xff")]
    )
    assert_tagged(deployment, event)


@pytest.mark.parametrize("use_gzip", [False, True])
def test_event_with_non_utf8_header_name_does_not_block_partition(deployment, use_gzip):
    events = [make_event() for _ in range(3)]
    asyncio.run(produce_raw_batch(deployment.settings, build_batch_with_latin1_header(events, use_gzip)))
    assert_tagged(deployment, *events)


@pytest.mark.parametrize(
    ("value", "options", "reason", "omitted_part"),
    [
        (make_event(metadata="x" * MAX_OUTPUT_BYTES), {}, "output_too_large", None),
        (make_event(metadata="x" * MAX_DEAD_LETTER_BYTES), {}, "output_too_large", b"value"),
        (make_event(), {"key": b"k" * MAX_DEAD_LETTER_BYTES}, "output_too_large", b"all"),
        (make_event(text="x" * limits.MAX_EVENT_BYTES), {}, "too_large", b"value"),
    ],
    ids=["output", "dead_letter", "key", "input"],
)
def test_record_over_size_limit_becomes_dead_letter_within_limit(deployment, value, options, reason, omitted_part):
    dead_letter = send_between_valid_events(deployment, value, **options)
    assert (dead_letter.reason, dead_letter.headers.get("error.omitted")) == (reason, omitted_part)
    assert dead_letter.message.value() == (None if omitted_part else orjson.dumps(value))


def test_results_too_large_to_share_record_batch_keep_order(deployment):
    events = [make_event(metadata="x" * (MAX_OUTPUT_BYTES // 2)) for _ in range(30)]
    deployment.send_events(*events, key="same")
    offsets = [result.offset for result in wait_for_results(deployment, *events)]
    assert offsets == sorted(offsets)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_events_in_compressed_batch_are_tagged(deployment, codec):
    events = [make_event(text="repeated " * 50) for _ in range(5)]
    deployment.send_events(*events, producer=deployment.create_producer(**{"compression.type": codec}))
    assert_tagged(deployment, *events)


def test_aborted_records_are_skipped_and_lag_reaches_zero(deployment):
    producer = deployment.create_producer(**{"transactional.id": uuid.uuid4().hex})
    producer.init_transactions()
    committed_ids, all_ids = [], []
    for should_commit in [True, False] * 3:
        events = [make_event(), make_event()]
        all_ids += [event["id"] for event in events]
        producer.begin_transaction()
        deployment.send_events(*events, producer=producer, partition=1)
        if should_commit:
            producer.commit_transaction()
            committed_ids += [event["id"] for event in events]
        else:
            producer.abort_transaction()
    wait_until(lambda: deployment.get_lag() == 0 == deployment.workers[0].get_metric("lag_events"))
    assert [record.id for record in deployment.results.read_all_records() if record.id in all_ids] == committed_ids


def test_event_after_transient_model_error_is_tagged(deployment):
    [worker] = deployment.workers
    initial_dead_letter_count = len(deployment.dead_letters.read_all_records())
    worker.inject_fault("raise once")
    deployment.send_events(event := make_event())
    assert_tagged(deployment, event)
    assert not worker.fault_file.exists()
    assert len(deployment.dead_letters.read_all_records()) == initial_dead_letter_count


def test_oversized_event_delays_only_events_with_same_key(deployment):
    events = [make_event(text=OVERSIZED_PREFIX), make_event(), make_event()]
    for event, key in zip(events, ["a", "a", "b"], strict=True):
        deployment.send_events(event, key=key, partition=0)
    oversized_result, same_key_result, other_key_result = wait_for_results(deployment, *events)
    assert other_key_result.message.timestamp() < oversized_result.message.timestamp()
    assert oversized_result.offset < same_key_result.offset


def test_metrics_match_published_records(deployment):
    send_between_valid_events(deployment, b"{")
    wait_until(lambda: deployment.get_lag() == 0)
    [worker] = deployment.workers
    result_count = len(deployment.results.read_all_records())
    reasons = [dead_letter.reason for dead_letter in deployment.dead_letters.read_all_records()]
    assert worker.get_metric("events_total", outcome="tagged") == result_count
    assert worker.get_metric("events_total", outcome="dead_lettered") == len(reasons)
    for reason in set(reasons):
        assert worker.get_metric("dead_letters_total", reason=reason) == reasons.count(reason)
    assert worker.get_metric("latency_seconds_bucket", le="3600.0") == result_count + len(reasons)
    assert worker.get_metric("batch_size_sum") >= result_count
    for stage in ("decode", "score", "encode", "publish"):
        assert worker.get_metric("stage_seconds_sum", stage=stage) > 0
    assert (worker.get_metric("tenants"), worker.get_metric("ready"), worker.get_metric("live")) == (2, 1, 1)
