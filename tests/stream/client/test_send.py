import gzip
import json
import random
import re
from collections import defaultdict

import pytest

from tests.support.commands import run_command
from tests.support.deployment import run_on_cluster
from topicstream.stream.kafka.writer import WriterRecord


def format_json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def test_send_with_key_delivers_each_row_once_in_key_order(deployment, input_recorder):
    rows = [{"id": index, "tenant": f"t{index % 7}", "text": f"text {index} " * 40} for index in range(30_000)]
    result = run_command(deployment.setting_values, "send", "--key", "tenant", input=format_json_lines(rows))
    assert "Sent 30,000 events." in result.stderr
    ids_by_key_and_partition = defaultdict(list)
    for record in input_recorder.read_all_records():
        ids_by_key_and_partition[record.message.key(), record.partition].append(int(record.id))
    expected_ids = {b"t%d" % tenant_index: list(range(tenant_index, 30_000, 7)) for tenant_index in range(7)}
    assert {key: ids for (key, _), ids in ids_by_key_and_partition.items()} == expected_ids


def test_send_with_key_matches_java_partitioner(deployment, input_recorder):
    run_command(deployment.setting_values, "send", "--tenant", "acme", "--key", "id", input="text\n" + "a text\n" * 40)
    reference_producer = deployment.create_producer(partitioner="murmur2_random")
    for row_id in range(1, 41):
        deployment.produce_record(deployment.settings.text_topic, b"{}", str(row_id), producer=reference_producer)
    deployment.flush(reference_producer)
    records = input_recorder.read_all_records()
    assert len(records) == 80
    assert len({(record.message.key(), record.partition) for record in records}) == 40


def test_send_with_invalid_rows_reports_them_and_sends_remaining_rows(deployment, input_recorder):
    deployment.configure_topic(deployment.settings.text_topic, {"max.message.bytes": "20000"})
    rows = [{"tenant": "acme", "text": "x" * 900, "metadata": {"n": 10**30}} for _ in range(300)]
    rows[4], rows[9], rows[200] = {"text": "A text."}, {"tenant": "acme"}, {"tenant": "acme", "text": "x" * 30_000}
    result = run_command(deployment.setting_values, "send", input=format_json_lines(rows), expected_status=1)
    for pattern in ("Line 5: .*no tenant", "[Ll]ine 10: ", "Line 201: .*max.message.bytes", "Sent 297 events"):
        assert re.search(pattern, result.stderr), result.stderr
    records = input_recorder.read_all_records()
    assert sorted(int(record.id) for record in records) == sorted(set(range(1, 301)) - {5, 10, 201})
    assert json.loads(records[0].message.value())["metadata"] == {"n": 10**30}
    assert {record.partition for record in records} == {0, 1, 2, 3}


def test_send_without_tenant_names_tenant_option(deployment):
    assert (
        "--tenant"
        in run_command(deployment.setting_values, "send", input="A text with no tenant.\n", expected_status=1).stderr
    )


def test_send_with_truncated_gzip_file_sends_readable_rows(deployment, input_recorder, tmp_path):
    input_path = tmp_path / "input.txt.gz"
    input_path.write_bytes(gzip.compress(b"Oil fell.\n" * 30)[:-4])
    result = run_command(deployment.setting_values, "send", input_path, "--tenant", "acme", expected_status=1)
    assert "Sent 30 events.\n" in result.stderr
    assert re.search(r"input\.txt\.gz.*gzip", result.stderr)
    assert len(input_recorder.read_all_records()) == 30


@pytest.mark.parametrize("seed", range(3))
def test_writer_with_oversized_records_returns_offset_of_each_stored_record(deployment, input_recorder, seed):
    deployment.configure_topic(deployment.settings.text_topic, {"max.message.bytes": "5000"})
    rng = random.Random(seed)
    sizes = rng.choices([10, 1500, 4000, 6000], [30, 5, 2, 1], k=120)
    records = [WriterRecord(b"%d" % index, b"x" * size, partition=rng.randrange(4)) for index, size in enumerate(sizes)]

    async def write_records(cluster):
        writer = await cluster.open_writer(deployment.settings.text_topic)
        return await writer.write_records(records)

    offsets = run_on_cluster(deployment.settings, write_records)
    assert [offset is None for offset in offsets] == [size > 5000 for size in sizes]
    stored_offsets = {int(record.message.key()): record.offset for record in input_recorder.read_all_records()}
    assert len(input_recorder.records) == len(stored_offsets)
    assert stored_offsets == {index: offset for index, offset in enumerate(offsets) if offset is not None}
