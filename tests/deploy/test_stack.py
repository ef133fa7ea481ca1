"""The Compose files and the Prometheus configuration, checked without a Docker engine."""

import re
import shutil
import subprocess
from pathlib import Path

import yaml
from prometheus_client import generate_latest

from tests.support.kafka import VERSION
from tests.support.settings import skip_or_fail
from topicstream.stream.worker.metrics import Metrics
from topicstream.stream.worker.settings import WorkerSettings

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
ALERTS_PATH = ROOT / "deploy" / "prometheus" / "alerts.yml"


def test_compose_ports_are_published_on_loopback_only():
    assert {port.split(":")[0] for service in SERVICES.values() for port in service["ports"]} == {"127.0.0.1"}


def test_compose_kafka_image_matches_tested_version():
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{VERSION}"


def test_compose_worker_environment_has_only_known_settings():
    gpu_worker = yaml.safe_load((ROOT / "docker-compose.gpu.yml").read_text())["services"]["worker"]
    environment = SERVICES["worker"]["environment"] | gpu_worker["environment"]
    assert environment.keys() <= {f"TOPICSTREAM_{field.upper()}" for field in WorkerSettings.model_fields}


def test_alert_names_match_documentation():
    [group] = yaml.safe_load(ALERTS_PATH.read_text())["groups"]
    documented_names = re.findall(r"`(Topicstream\w+)`", (ROOT / "docs" / "deployment.md").read_text())
    assert {rule["alert"] for rule in group["rules"]} == set(documented_names)


def test_alert_expressions_use_only_exposed_metrics():
    metrics_text = generate_latest(Metrics().registry).decode()
    selectors = re.findall(r"topicstream_\w+(?:\{.*?\})?", ALERTS_PATH.read_text())
    assert selectors
    for selector in selectors:
        assert re.search(rf"(?m)^(# TYPE )?{re.escape(selector)}[ {{]", metrics_text), selector


def test_alert_rules_on_simulated_failures_fire_expected_alerts():
    if not shutil.which("promtool"):
        skip_or_fail("Prometheus's promtool is not on PATH.")
    subprocess.run(["promtool", "check", "config", ALERTS_PATH.with_name("prometheus.yml")], check=True)
    subprocess.run(["promtool", "test", "rules", ALERTS_PATH.with_name("alerts_test.yml")], check=True)
