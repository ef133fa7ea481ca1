"""Runs an Apache Kafka broker on loopback, for tests and benchmarks.

`python -m tests.support.kafka` prints a broker's address as its first line and runs until SIGTERM.
Maven downloads the jars into the user's cache directory on first use.
"""

import atexit
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.certificates import Certificates

VERSION = "4.4.0"
ARTIFACTS = [
    ("org.apache.kafka", "kafka_2.13", VERSION),
    ("org.apache.kafka", "kafka-tools", VERSION),
    ("org.slf4j", "slf4j-simple", "1.7.36"),  # Must match the slf4j-api version that Kafka depends on.
]
# The JVMs are short-lived and share few cores, so these flags minimise startup time and memory.
JVM_FLAGS = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
_START_TIMEOUT_SECONDS = 180
_STOP_TIMEOUT_SECONDS = 60

SECURE_LISTENERS = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}
SASL_MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
USERNAME = "tester"
PASSWORD = "kafka-test-password"


def describe_missing_tools():
    """Return a message that names the required executables that are not on PATH, or None if there are none."""
    required_tools = ["java"] if _get_jar_directory().is_dir() else ["java", "mvn"]
    if missing_tools := [tool for tool in required_tools if not shutil.which(tool)]:
        return f"Apache Kafka requires Java and Maven; {' and '.join(missing_tools)} not found on PATH."
    return None


def build_java_command(main_class, *arguments):
    """Return the command that runs Kafka's `main_class`, such as a console client, with `arguments`."""
    return ["java", *JVM_FLAGS, "-cp", f"{_ensure_jars()}/*", main_class, *map(str, arguments)]


class Kafka:
    """A single-node KRaft cluster. Its address and data persist across `stop` and `kill`.

    `secure=True` adds SECURE_LISTENERS; `addresses` maps each listener name to its address, and `certificates` has the
    key files. `properties` overrides broker properties. Automatic topic creation is disabled.
    """

    def __init__(self, *, secure=False, properties=None):
        self.directory = Path(tempfile.mkdtemp(prefix="topicstream-kafka-"))
        self.log_path = self.directory / "broker.log"
        self.certificates = Certificates(self.directory) if secure else None
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        self._protocols |= SECURE_LISTENERS if secure else {}
        ports = _find_free_ports(len(self._protocols))
        self.addresses = {name: f"127.0.0.1:{ports.pop()}" for name in self._protocols}
        self.address = self.addresses["PLAINTEXT"]
        self._process = None
        self._config_path = self.directory / "server.properties"
        security_properties = self._build_security_properties() if secure else {}
        all_properties = self._build_base_properties() | security_properties | (properties or {})
        self._config_path.write_text("".join(f"{key}={value}\n" for key, value in all_properties.items()))
        atexit.register(self.close)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def start(self):
        """Start the broker, and wait until it responds to metadata requests."""
        if not (self.directory / "data").exists():
            self._format_storage()
        with self.log_path.open("ab") as log_file:
            self._process = subprocess.Popen(
                build_java_command("kafka.Kafka", self._config_path),
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
            )
        self._wait_until_serving()
        return self

    def stop(self):
        """Shut the broker down gracefully with SIGTERM."""
        self._process.terminate()
        self.resume()
        self._process.wait(timeout=_STOP_TIMEOUT_SECONDS)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def suspend(self):
        """Send SIGSTOP. Connections stay open with no responses, as in a network partition."""
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def close(self):
        """Kill the broker and delete its data."""
        if self._process:
            self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _build_base_properties(self):
        listeners = {name: f"{name}://{address}" for name, address in self.addresses.items()}
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "log.dirs": self.directory / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            # Otherwise retention can delete a record that has a 1970 timestamp before the test reads it.
            "log.retention.ms": -1,
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.index.size.max.bytes": 1 << 20,
            "num.io.threads": 2,
            "num.network.threads": 2,
        }

    def _build_security_properties(self):
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.certificates.broker,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificates.ca,
            "listener.name.mtls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(SASL_MECHANISMS),
        }
        package = "org.apache.kafka.common.security"
        plain_jaas_config = f'{package}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        scram_jaas_config = f"{package}.scram.ScramLoginModule required;"
        for listener in ("sasl", "sasltls"):
            for mechanism in SASL_MECHANISMS:
                key = f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"
                properties[key] = plain_jaas_config if mechanism == "PLAIN" else scram_jaas_config
        return properties

    def _format_storage(self):
        cluster_id = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        arguments = ["format", f"--cluster-id={cluster_id}", f"--config={self._config_path}"]
        if self.certificates:
            arguments += [
                f"--add-scram={mechanism}=[name={USERNAME},password={PASSWORD}]" for mechanism in SASL_MECHANISMS[1:]
            ]
        _run_command(build_java_command("kafka.tools.StorageTool", *arguments))

    def _wait_until_serving(self):
        admin = AdminClient({"bootstrap.servers": self.address, "reconnect.backoff.max.ms": 200, "log_level": 0})
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if admin.list_topics(timeout=1).brokers:
                    return
            except KafkaException:
                time.sleep(0.05)
        self.kill()
        raise RuntimeError(
            f"Kafka exited or timed out during startup at {self.address}:\n{self.log_path.read_text()[-4000:]}"
        )


def _find_free_ports(port_count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(port_count)]
        return [server_socket.getsockname()[1] for server_socket in sockets]


def _get_jar_directory():
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache_directory / "topicstream" / f"kafka-{VERSION}"


def _ensure_jars():
    """Download ARTIFACTS and their dependencies unless they are cached, and return the jar directory."""
    jar_directory = _get_jar_directory()
    if jar_directory.is_dir():
        return jar_directory
    print(f"Downloading Apache Kafka {VERSION} with Maven into {jar_directory}", file=sys.stderr)
    jar_directory.parent.mkdir(parents=True, exist_ok=True)
    dependencies = "".join(
        f"<dependency><groupId>{group_id}</groupId><artifactId>{artifact_id}</artifactId>"
        f"<version>{version}</version></dependency>"
        for group_id, artifact_id, version in ARTIFACTS
    )
    # Download into a sibling directory and rename it, so that an interrupted download leaves no partial cache.
    with tempfile.TemporaryDirectory(dir=jar_directory.parent) as temporary_directory:
        pom_path, download_directory = Path(temporary_directory, "pom.xml"), Path(temporary_directory, "jars")
        pom_path.write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>topicstream</groupId>"
            "<artifactId>kafka</artifactId><version>1</version>"
            f"<dependencies>{dependencies}</dependencies></project>"
        )
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={download_directory}"]
        _run_command(["mvn", "--batch-mode", "--quiet", "--file", pom_path, *goal])
        if not jar_directory.is_dir():
            download_directory.rename(jar_directory)
    return jar_directory


def _run_command(command):
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        output = process.stdout[-2000:] + process.stderr[-2000:]
        raise RuntimeError(f"{command[0]} exited with status {process.returncode}:\n{output}")


def main():
    if message := describe_missing_tools():
        sys.exit(message)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    with Kafka() as kafka:
        print(kafka.address, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
