from contextlib import closing

import pytest

from tests.support.deployment import Deployment
from tests.support.topic_recorder import TopicRecorder


@pytest.fixture
def deployment(kafka, tmp_path):
    """A deployment with topics and no worker. Once started, its worker dead-letters an unknown tenant immediately."""
    with Deployment(kafka, tmp_path, unknown_tenant_grace=0).create_topics() as deployment:
        yield deployment


@pytest.fixture
def input_recorder(deployment):
    settings = deployment.settings
    with closing(TopicRecorder(deployment.client_config, settings.text_topic, settings.partitions)) as recorder:
        yield recorder
