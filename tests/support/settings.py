"""Builds test settings that are isolated from other tests and from the developer's environment variables."""

import os
import uuid

import pytest

TOPICS = {
    "text_topic": "text-events",
    "output_topic": "topic-events",
    "updates_topic": "taxonomy-updates",
    "table_topic": "taxonomy-table",
    "dead_letter_topic": "dead-letters",
}


def make_unique_settings(address):
    """Return settings, keyed by field name, with the broker `address` and unique topic and group names."""
    prefix = f"test-{uuid.uuid4().hex[:8]}"
    topics = {field: f"{prefix}-{name}" for field, name in TOPICS.items()}
    return {"bootstrap_servers": address, "group_id": prefix, **topics}


def to_environment(settings):
    """Convert `settings`, keyed by field name, to TOPICSTREAM_* environment variables."""
    return {f"TOPICSTREAM_{field.upper()}": str(value) for field, value in settings.items()}


def get_clean_environment():
    """Return this process's environment without the TOPICSTREAM_* variables."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TOPICSTREAM_")}


def skip_or_fail(reason):
    """Skip the current test with `reason`. If CI=true, fail it instead, because CI must have every required tool."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
