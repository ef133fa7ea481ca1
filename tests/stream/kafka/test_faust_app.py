"""The parts of Faust and aiokafka that faust_app.py overrides or reads exist in the installed versions.

If Faust renamed an overridden method, the override would be ignored without an error. Its default fetcher could then
consume records that the worker commits without processing.
"""

import ast
import asyncio
import inspect

import pytest
from aiokafka import TopicPartition
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread

from topicstream.stream.kafka.compat import faust_app
from topicstream.stream.pipeline.backlog import Backlog
from topicstream.stream.worker.settings import WorkerSettings

SUBCLASSES = [
    value
    for value in [*vars(faust_app).values(), faust_app.FaustApp.BootStrategy]
    if inspect.isclass(value)
    and value.__module__ == faust_app.__name__
    and value.__base__.__module__.startswith(("faust.", "mode."))
]
METHODS = [
    pytest.param(subclass, name, id=f"{subclass.__name__}.{name}")
    for subclass in SUBCLASSES
    for name, value in vars(subclass).items()
    if inspect.isfunction(value) and not name.startswith("__")
]
OVERRIDES = [method for method in METHODS if hasattr(getattr(*method.values), "__override__")]
# The private attributes that faust_app.py defines for its own use.
OWN_ATTRIBUTES = {"_agent_task", "_backlog_commit_lock", "_last_backlog_commit"}


def run_with_app(function):
    """Call `function` with a FaustApp that is never started, inside the running event loop that Faust requires."""

    async def consume_nothing(stream):
        pass

    async def call_function():
        await function(faust_app.FaustApp(WorkerSettings(), Backlog(), consume_nothing, pytest.fail))

    asyncio.run(call_function())


def list_referenced_attributes(module):
    return {node.attr for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.Attribute)}


@pytest.mark.parametrize(("subclass", "name"), METHODS)
def test_method_has_override_decorator_if_and_only_if_base_class_defines_it(subclass, name):
    assert hasattr(getattr(subclass, name), "__override__") == hasattr(subclass.__base__, name)


def test_override_discovery_includes_fetcher_override():
    assert "_BatchConsumer._drain_messages" in [method.id for method in OVERRIDES]


@pytest.mark.parametrize(("subclass", "name"), OVERRIDES)
def test_override_has_same_signature_as_base_method(subclass, name):
    method, base_method = getattr(subclass, name), getattr(subclass.__base__, name)
    assert list(inspect.signature(method).parameters) == list(inspect.signature(base_method).parameters)
    assert inspect.iscoroutinefunction(method) == inspect.iscoroutinefunction(base_method)


def test_overridden_class_attributes_exist_in_base_classes():
    assert AIOKafkaConsumerThread.Worker is faust_app._DaemonThread.__base__
    assert faust_app._BatchTransport.__base__.Consumer is faust_app._BatchConsumer.__base__
    assert hasattr(faust_app.FaustApp.BootStrategy.__base__, "enable_kafka_producer")


def test_app_instantiates_overriding_classes():
    async def assert_instance_types(app):
        assert type(app.consumer) is faust_app._BatchConsumer
        assert type(app.consumer._thread) is faust_app._BatchConsumerThread
        assert type(app.tables) is faust_app._EmptyTableManager
        assert app.conf.Stream is faust_app.FetchStream
        assert not app.boot_strategy.kafka_producer()

    run_with_app(assert_instance_types)


@pytest.mark.parametrize(
    ("variable", "value", "setting", "expected_value"),
    [
        ("APP_VERSION", "1.2.3", "version", 1),
        ("WEB_PORT", "tcp://127.0.0.1:80", "web_port", 6066),
        ("STREAM_WAIT_EMPTY", "false", "stream_wait_empty", True),
        ("BROKER_COMMIT_INTERVAL", "600", "broker_commit_interval", faust_app.COMMIT_INTERVAL_SECONDS),
    ],
)
def test_app_ignores_faust_environment_variables(monkeypatch, variable, value, setting, expected_value):
    async def assert_setting(app):
        assert getattr(app.conf, setting) == expected_value

    monkeypatch.setenv(variable, value)
    run_with_app(assert_setting)


def test_every_private_attribute_in_source_exists_in_libraries():
    async def assert_attributes_exist(app):
        thread = app.consumer._thread
        aiokafka_consumer = thread._create_worker_consumer(app.transport)
        owners_by_attribute = {
            "_thread": app.consumer,
            "_consumer": thread,
            "_ensure_consumer": thread,
            "_update_channels": app.tables,
            "_subscription": aiokafka_consumer,
        }
        missing_names = [name for name, owner in owners_by_attribute.items() if not hasattr(owner, name)]
        await aiokafka_consumer.stop()
        assert missing_names == []
        private_names = {name for name in list_referenced_attributes(faust_app) if name[0] == "_" and name[1] != "_"}
        assert private_names - OWN_ATTRIBUTES == owners_by_attribute.keys()

    run_with_app(assert_attributes_exist)


def test_fetch_records_reads_positions_from_aiokafka_subscription_state():
    async def fetch_nothing(**options):
        return {}

    async def assert_positions(app):
        thread = app.consumer._thread
        thread._consumer = aiokafka_consumer = thread._create_worker_consumer(app.transport)
        aiokafka_consumer.getmany = fetch_nothing
        fetch_task = asyncio.create_task(thread.fetch_records(max_records=1))
        await asyncio.sleep(0)
        assert not fetch_task.done()  # it waits for a subscription

        subscription_state = aiokafka_consumer._subscription
        subscription_state.subscribe({"events"})
        assert (await fetch_task).positions == {}  # no partition is assigned yet

        subscription_state.assign_from_subscribed({TopicPartition("events", 0), TopicPartition("events", 1)})
        subscription_state.seek(TopicPartition("events", 1), 7)
        assert (await thread.fetch_records(max_records=1)).positions == {1: 7}
        await aiokafka_consumer.stop()

    run_with_app(assert_positions)
