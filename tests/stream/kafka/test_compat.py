"""The private aiokafka names that stream/kafka/compat uses, so that an incompatible upgrade fails without a broker."""

import ast
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from aiokafka.conn import create_conn
from aiokafka.protocol.admin import CreateTopicsResponse_v1, DescribeConfigsResponse_v1
from aiokafka.protocol.metadata import MetadataResponse_v1

from topicstream.stream.kafka.settings import KafkaSettings

STREAM_DIRECTORY = Path(__file__).parents[3] / "stream"
PUBLIC_MODULES = {"aiokafka", "aiokafka.admin", "aiokafka.errors", "faust"}


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize(
    "name",
    [
        "aiokafka.admin.config_resource:ConfigResource",
        "aiokafka.admin.config_resource:ConfigResourceType.TOPIC",
        "aiokafka.client:AIOKafkaClient._metadata_update",
        "aiokafka.conn:AIOKafkaConnection.close",
        "aiokafka.conn:AIOKafkaConnection.send",
        "aiokafka.conn:collect_hosts",
        "aiokafka.conn:create_conn",
        "aiokafka.consumer.fetcher:MemoryRecords",
        "aiokafka.consumer.fetcher:PartitionRecords._unpack_records",
        "aiokafka.errors:for_code",
        "aiokafka.protocol.metadata:MetadataRequest",
        "aiokafka.record.default_records:_DefaultRecordBatchPy.__iter__",
        "aiokafka.record.default_records:DefaultRecordBatch.next_offset",
        "aiokafka.record.memory_records:_MemoryRecordsPy.has_next",
        "aiokafka.record.memory_records:_MemoryRecordsPy.next_batch",
        "aiokafka.record.memory_records:MemoryRecords.has_next",
        "aiokafka.record.memory_records:MemoryRecords.next_batch",
        "aiokafka.record.memory_records:MemoryRecords.size_in_bytes",
    ],
)
def test_private_name_exists(name):
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize(
    ("class_name", "referenced_name"),
    [
        # Instance attributes that the patches read or assign.
        ("aiokafka.consumer.fetcher:PartitionRecords", "_records"),
        ("aiokafka.consumer.fetcher:PartitionRecords", "next_fetch_offset"),
        ("aiokafka.record.default_records:_DefaultRecordBatchPy", "_buffer"),
        ("aiokafka.record.memory_records:_MemoryRecordsPy", "_next_slice"),
        # Names that the patches replace, which has no effect unless aiokafka still looks them up.
        ("aiokafka.client:AIOKafkaClient", "_metadata_update"),
        ("aiokafka.consumer.fetcher:Fetcher", "MemoryRecords"),
        ("aiokafka.consumer.fetcher:Fetcher", "PartitionRecords"),
    ],
)
def test_aiokafka_class_references_patched_name(class_name, referenced_name):
    # The patches subclass PartitionRecords, so search the base classes as well.
    classes = [cls for cls in pkgutil.resolve_name(class_name).__mro__ if cls.__module__.startswith("aiokafka")]
    methods = [member for cls in classes for member in vars(cls).values() if inspect.isfunction(member)]
    assert any(referenced_name in method.__code__.co_names for method in methods)


def test_create_conn_accepts_every_client_option():
    option_names = KafkaSettings().build_client_options().keys() - {"bootstrap_servers"}
    assert option_names | {"request_timeout_ms"} <= inspect.signature(create_conn).parameters.keys()


@pytest.mark.parametrize(
    ("response_class", "array_name", "expected_fields"),
    [
        (CreateTopicsResponse_v1, "topic_errors", {0: "topic", 1: "error_code", 2: "error_message"}),
        (DescribeConfigsResponse_v1, "resources", {0: "error_code", 4: "config_entries"}),
        (MetadataResponse_v1, "brokers", {0: "node_id"}),
        (MetadataResponse_v1, "topics", {1: "topic", 3: "partitions"}),
    ],
)
def test_admin_response_has_expected_fields(response_class, array_name, expected_fields):
    schema = response_class.SCHEMA
    field_names = schema.fields[schema.names.index(array_name)].array_of.names
    assert {index: field_names[index] for index in expected_fields} == expected_fields


def test_modules_outside_compat_import_only_public_modules():
    paths = [path for path in STREAM_DIRECTORY.rglob("*.py") if path.parent.name != "compat"]
    imports = [(path.name, module) for path in paths for module in list_imported_modules(path)]
    library_imports = [(name, module) for name, module in imports if module.split(".")[0] in ("aiokafka", "faust")]
    assert library_imports
    assert [(name, module) for name, module in library_imports if module not in PUBLIC_MODULES] == []


def test_importing_patch_modules_installs_no_patch():
    script = """
from aiokafka import AIOKafkaClient
from aiokafka.consumer import fetcher
del AIOKafkaClient._metadata_update  # the import fails if it reads this method
from topicstream.stream.kafka.compat import header_decoding, metadata_backoff
assert not hasattr(AIOKafkaClient, "_metadata_update")
assert fetcher.MemoryRecords.__module__.startswith("aiokafka")
assert fetcher.PartitionRecords.__module__.startswith("aiokafka")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
