"""TLS and SASL handshakes with Apache Kafka, and the ACLs that the manual lists."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.support.certificates import KEY_PASSWORD
from tests.support.commands import parse_json_lines, run_command
from tests.support.deployment import Deployment, run_on_cluster
from tests.support.kafka import PASSWORD, USERNAME, Kafka
from tests.support.settings import TOPICS, to_environment
from tests.support.waiting import wait_until
from tests.support.worker_process import WorkerProcess
from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.events import serialize_text_event
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.client.recent_texts import fetch_recent_texts
from topicstream.stream.client.replay import Replay, ReplayFilter
from topicstream.stream.kafka.writer import WriterRecord
from topicstream.stream.taxonomies.repository import update_taxonomies
from topicstream.stream.worker.settings import WorkerSettings

DEPLOYMENT_DOC_PATH = Path(__file__).parents[3] / "docs" / "deployment.md"
ROLES = ["worker", "send", "tail", "taxonomy", "replay"]
TEXT = "a confidential text"
WRONG_PASSWORD = "wrong-secret"


@pytest.fixture(scope="module")
def broker(java_tools):
    """A broker on which the users in ROLES have only the ACLs that a test creates. Other users are superusers."""
    users = " ".join(f'user_{name}="{PASSWORD}"' for name in [USERNAME, *ROLES])
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:CN=client;User:{USERNAME}",
        "listener.name.sasltls.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
        ),
    }
    with Kafka(secure=True, properties=properties) as kafka:
        yield kafka


def build_listener_settings(broker, listener, **overrides):
    """Return the settings that connect to `listener`. An override of None removes the setting."""
    certificates = broker.certificates
    credentials = {"sasl_username": USERNAME, "sasl_password": PASSWORD}
    setting_values = {
        "TLS": {"ssl_ca_file": certificates.ca},
        "MTLS": {
            "ssl_ca_file": certificates.ca,
            "ssl_cert_file": certificates.client,
            "ssl_key_file": certificates.encrypted_client_key,
            "ssl_key_password": KEY_PASSWORD,
        },
        "SASL": credentials | {"security_protocol": "SASL_PLAINTEXT"},
        "SASLTLS": credentials | {"ssl_ca_file": certificates.ca},
    }[listener]
    setting_values = {"bootstrap_servers": broker.addresses[listener]} | setting_values | overrides
    return {name: value for name, value in setting_values.items() if value is not None}


def write_record(settings, topic, record):
    async def write_to_topic(cluster):
        writer = await cluster.open_writer(topic)
        await writer.write_records([record])

    run_on_cluster(settings, write_to_topic)


def parse_documented_acls(settings):
    """Yield an ACL on the topics and groups in `settings` for each entry in the manual's "Permissions" table."""
    resources = {default: (ResourceType.TOPIC, getattr(settings, field)) for field, default in TOPICS.items()} | {
        "dead-letters-replayed": (ResourceType.TOPIC, f"{settings.dead_letter_topic}-replayed"),
        "topicstream": (ResourceType.GROUP, settings.group_id),
        "topicstream-validators": (ResourceType.GROUP, settings.validator_group_id),
    }
    paragraphs = DEPLOYMENT_DOC_PATH.read_text().partition("## Permissions")[2].split("\n\n")
    table = next(paragraph for paragraph in paragraphs if paragraph.startswith("|"))
    header, _, *rows = [line.strip("|").split("|") for line in table.splitlines()]
    assert [cell.split("`")[1] for cell in header[1:]] == ROLES
    for resource_cell, *role_cells in rows:
        resource = *resources[resource_cell.split("`")[1]], ResourcePatternType.LITERAL
        for role, cell in zip(ROLES, role_cells, strict=True):
            for operation_name in cell.replace(",", " ").split():
                operation = AclOperation[operation_name.replace("Configs", "_Configs").upper()]
                yield AclBinding(*resource, f"User:{role}", "*", operation, AclPermissionType.ALLOW)


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [("TLS", None), ("MTLS", None), ("SASLTLS", "PLAIN"), ("SASLTLS", "SCRAM-SHA-512"), ("SASL", "SCRAM-SHA-256")],
)
def test_every_client_on_secure_listener_works_without_logging_secrets(broker, tmp_path, listener, mechanism):
    listener_settings = build_listener_settings(broker, listener, sasl_mechanism=mechanism)
    with Deployment(broker.address, tmp_path, unknown_tenant_grace=0) as deployment:
        worker = deployment.start_worker(**listener_settings)
        settings = WorkerSettings(**deployment.setting_values | listener_settings)

        write_record(settings, settings.text_topic, WriterRecord(None, serialize_text_event("1", "acme", TEXT)))
        deployment.dead_letters.wait_for_records(1)
        run_on_cluster(settings, lambda cluster: update_taxonomies(cluster, {"acme": Taxonomy(labels=["Sports"])}, 60))
        run_on_cluster(settings, lambda cluster: Replay(cluster, ReplayFilter()).run())
        assert deployment.results.wait_for_event("1").first_topic_id == "Sports"
        assert fetch_recent_texts(settings, "acme", 5) == [TEXT]
        assert worker.terminate() == 0
        assert deployment.get_lag() == 0
    assert "DEBUG" in worker.log
    assert not [secret for secret in (PASSWORD, KEY_PASSWORD, TEXT) if secret in worker.log]


@pytest.mark.slow
def test_worker_with_password_and_default_protocol_starts_tls_handshake(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        setting_values = {
            "bootstrap_servers": address,
            "sasl_username": USERNAME,
            "sasl_password": PASSWORD,
            "http_port": 0,
        }
        worker = WorkerProcess(["tests.support.fake_classifier"], to_environment(setting_values), tmp_path / "worker")
        try:
            with server.accept()[0] as connection:
                first_bytes = connection.recv(4096)
        finally:
            worker.kill()
    assert first_bytes[:2] == b"\x16\x03"  # TLS record type: handshake
    assert first_bytes[5] == 1  # handshake type: ClientHello


def test_command_with_failed_connection_prints_cause_without_secrets(broker):
    certificates, addresses = broker.certificates, broker.addresses
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server, socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        non_listening_address = f"127.0.0.1:{non_listening_socket.getsockname()[1]}"
        listener_cases = [
            ("TLS", {"ssl_ca_file": certificates.other_ca}, "certificate verification failed"),
            ("TLS", {"bootstrap_servers": addresses["TLS"].replace("127.0.0.1", "localhost")}, "Hostname mismatch"),
            ("TLS", {"ssl_ca_file": None}, "a different TOPICSTREAM_SECURITY_PROTOCOL"),
            ("TLS", {"ssl_ca_file": certificates.ca.with_name("missing.pem")}, "missing.pem"),
            ("TLS", {"bootstrap_servers": addresses["MTLS"]}, "a client certificate"),
            ("MTLS", {"ssl_key_password": WRONG_PASSWORD}, "TOPICSTREAM_SSL_KEY_PASSWORD"),
            ("MTLS", {"ssl_key_password": None}, "TOPICSTREAM_SSL_KEY_PASSWORD"),
            ("SASLTLS", {"sasl_password": WRONG_PASSWORD}, "authentication failed"),
            ("SASLTLS", {"sasl_password": WRONG_PASSWORD, "sasl_mechanism": "SCRAM-SHA-256"}, "authentication failed"),
            ("SASLTLS", {"bootstrap_servers": addresses["TLS"]}, "does not support SASL"),
            ("SASLTLS", {"bootstrap_servers": addresses["SASL"]}, "over SASL_SSL"),
            ("SASLTLS", {"sasl_username": None}, "must be set together"),
        ]
        cases = [
            ({"bootstrap_servers": f"127.0.0.1:{unresponsive_server.getsockname()[1]}"}, "connection timed out"),
            ({"bootstrap_servers": non_listening_address}, "connection refused"),
            ({"bootstrap_servers": f"kafka://user:{WRONG_PASSWORD}@{non_listening_address}"}, "host:port"),
            *(
                (build_listener_settings(broker, listener, **overrides), expected_message)
                for listener, overrides, expected_message in listener_cases
            ),
        ]

        def check_error_message(setting_values, expected_message):
            stderr = run_command(setting_values, "taxonomy", "list", expected_status=1).stderr
            assert expected_message in stderr
            assert stderr.count("\n") == 1, stderr
            assert not [secret for secret in (PASSWORD, KEY_PASSWORD, WRONG_PASSWORD) if secret in stderr]

        # The cases run concurrently, so the others overlap with the first one's request timeout.
        with ThreadPoolExecutor(3) as executor:
            for future in [executor.submit(check_error_message, *case) for case in cases]:
                future.result()


def test_worker_with_wrong_password_logs_failure_without_password(broker, tmp_path):
    with Deployment(broker.address, tmp_path) as deployment:
        listener_settings = build_listener_settings(broker, "SASLTLS", sasl_password=WRONG_PASSWORD)
        worker = deployment.start_worker(ready=False, **listener_settings)
        worker.wait_until_logged("Authentication failed")
        assert WRONG_PASSWORD not in worker.log + worker.get_problems("/readyz")


def test_documented_acls_allow_each_role_and_protect_taxonomy_table(broker, tmp_path):
    with Deployment(broker.address, tmp_path, unknown_tenant_grace=0) as deployment:
        for future in deployment.admin.create_acls(list(parse_documented_acls(deployment.settings))).values():
            future.result()
        credentials = {role: build_listener_settings(broker, "SASLTLS", sasl_username=role) for role in ROLES}
        settings_by_role = {role: deployment.setting_values | credentials[role] for role in ROLES}
        worker = deployment.start_worker(**credentials["worker"])
        run_command(settings_by_role["send"], "send", "--tenant", "acme", input=TEXT)
        deployment.dead_letters.wait_for_records(1)
        run_command(settings_by_role["taxonomy"], "taxonomy", "put", "acme", "-", input="Sports\n")
        assert parse_json_lines(run_command(settings_by_role["replay"], "replay"))[0]["replayed"] == 1
        tail_result = run_command(settings_by_role["tail"], "tail", "--from-beginning", "--limit", 1)
        assert json.loads(tail_result.stdout)["tenant"] == "acme"
        wait_until(lambda: deployment.get_lag() == 0, "the worker to commit")
        assert "Authorization" not in worker.log

        table_topic = deployment.settings.table_topic
        with pytest.raises(TopicstreamError, match=f"Authorization failed for topic {table_topic} .*USERNAME=taxonomy"):
            write_record(WorkerSettings(**settings_by_role["taxonomy"]), table_topic, WriterRecord(b"acme", b"{}"))
        with pytest.raises(TopicstreamError, match="not authorized to describe"):
            run_on_cluster(WorkerSettings(**settings_by_role["send"]), lambda cluster: cluster.read_table())
