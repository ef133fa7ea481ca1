"""Runs worker processes on uniquely named topics.

Tests produce and consume with confluent-kafka, so they share no client code with the workers' aiokafka consumer.
"""

import asyncio

import orjson
from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.settings import make_unique_settings, to_environment
from tests.support.topic_recorder import TopicRecorder
from tests.support.waiting import DEFAULT_TIMEOUT_SECONDS, wait_until
from tests.support.worker_process import WorkerProcess
from topicstream.schemas import limits
from topicstream.stream.kafka.cluster import connect_cluster
from topicstream.stream.kafka.topics import ensure_topics
from topicstream.stream.worker.settings import WorkerSettings


class Deployment:
    """Topics and a consumer group on the broker at `address`, and the workers that use them.

    `settings` overrides WorkerSettings fields. Leaving the `with` block kills the workers.
    """

    def __init__(self, address, log_directory, **settings):
        self.setting_values = (
            make_unique_settings(address) | {"http_port": 0, "partitions": 4, "log_level": "debug"} | settings
        )
        self.settings = WorkerSettings(**self.setting_values)
        self.client_config = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.log_directory = log_directory
        self.workers = []
        self.admin = AdminClient(self.client_config)
        self.producer = self.create_producer()
        self.results = TopicRecorder(self.client_config, self.settings.output_topic, self.settings.partitions)
        self.dead_letters = TopicRecorder(self.client_config, self.settings.dead_letter_topic, self.settings.partitions)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
        self.results.close()
        self.dead_letters.close()

    def create_topics(self):
        asyncio.run(ensure_topics(self.settings))
        return self

    def configure_topic(self, topic, config):
        """Set the entries of `config` on `topic`, and wait until the broker reports them."""
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in config.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

        def is_applied():
            [future] = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
            return all(future.result()[name].value == value for name, value in config.items())

        wait_until(is_applied, f"{topic} to have the configuration {config}")

    def start_worker(self, model=None, *, ready=True, module="tests.support.fake_classifier", **overrides):
        """Start a worker with `model`, or run `module` if `model` is None. If `ready`, wait until it is ready.

        Lower-case keys in `overrides` are settings, and upper-case keys are environment variables.
        """
        command = ["topicstream", "worker", "--model", str(model)] if model else [module]
        environment = {name: str(value) for name, value in overrides.items() if name.isupper()}
        environment |= to_environment(
            self.setting_values | {name: value for name, value in overrides.items() if name.islower()}
        )
        worker = WorkerProcess(
            command, environment, self.log_directory / f"{self.settings.group_id}-{len(self.workers)}"
        )
        self.workers.append(worker)
        return worker.wait_until_ready() if ready else worker

    def create_producer(self, **config):
        defaults = {"enable.idempotence": True, "linger.ms": 2, "message.max.bytes": 2 * limits.MAX_TAXONOMY_BYTES}
        return Producer(self.client_config | defaults | {"batch.size": 200_000} | config)

    def produce_record(self, topic, value, key=None, producer=None, **options):
        """Enqueue a record for `topic` without flushing. A `value` other than bytes or None is encoded as JSON."""
        producer = self.producer if producer is None else producer
        value = value if value is None or isinstance(value, bytes) else orjson.dumps(value)
        while True:
            try:
                return producer.produce(topic, value, key, **options)
            except BufferError:
                producer.poll(0.05)

    def send_events(self, *events, **options):
        """Produce `events` to the text topic, and flush."""
        for event in events:
            self.produce_record(self.settings.text_topic, event, **options)
        self.flush(options.get("producer"))

    def put_taxonomy(self, tenant, taxonomy):
        """Publish an update for `tenant`. `taxonomy` is a list of labels, a dict, JSON bytes, or None to delete."""
        value = {"labels": taxonomy} if isinstance(taxonomy, list) else taxonomy
        self.produce_record(self.settings.updates_topic, value, tenant)
        self.flush()

    def flush(self, producer=None):
        assert (self.producer if producer is None else producer).flush(DEFAULT_TIMEOUT_SECONDS) == 0

    def get_lag(self):
        """Return the number of records in the text topic after the group's committed offsets."""
        partitions = [TopicPartition(self.settings.text_topic, index) for index in range(self.settings.partitions)]
        request = ConsumerGroupTopicPartitions(self.settings.group_id, partitions)
        [future] = self.admin.list_consumer_group_offsets([request]).values()
        return sum(
            self.results.consumer.get_watermark_offsets(partition)[1] - max(partition.offset, 0)
            for partition in future.result().topic_partitions
        )

    def wait_until_assigned(self, *workers):
        """Wait until each of `workers` has a partition, and each partition is assigned to exactly one of them."""

        def is_assigned():
            assignments = [worker.get_partitions() for worker in workers]
            assigned_partitions = sorted(partition for assignment in assignments for partition in assignment)
            return all(assignments) and assigned_partitions == list(range(self.settings.partitions))

        wait_until(is_assigned, f"the partitions to be assigned to {len(workers)} workers")


def run_on_cluster(settings, operation):
    """Connect to the cluster in `settings`, and return the result of `await operation(cluster)`."""

    async def run_with_connection():
        async with connect_cluster(settings) as cluster:
            return await operation(cluster)

    return asyncio.run(run_with_connection())
