import pytest

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.kafka.settings import KafkaSettings
from topicstream.stream.worker.settings import WorkerSettings

PASSWORD = "secret-value"


@pytest.mark.parametrize(
    "fields",
    [
        {"security_protocol": "PLAINTEXT", "sasl_username": "u", "sasl_password": PASSWORD},
        {"security_protocol": "SASL_PLAINTEXT", "sasl_username": "u", "sasl_password": PASSWORD, "ssl_ca_file": "ca"},
        {"security_protocol": "SASL_SSL"},
        {"sasl_password": PASSWORD},
        {"ssl_key_file": "key"},
    ],
)
def test_kafka_settings_with_inconsistent_security_raise_error_without_password(fields):
    with pytest.raises(TopicstreamError, match=r"TOPICSTREAM_(SASL|SSL)_") as error_info:
        KafkaSettings(**fields)
    assert PASSWORD not in str(error_info.value)


def test_worker_settings_with_input_topic_as_output_raise_error():
    with pytest.raises(TopicstreamError, match="text-events"):
        WorkerSettings(output_topic="text-events")
