import random
import time

from topicstream.stream.client.recent_texts import fetch_recent_texts


def test_fetch_recent_texts_returns_latest_committed_texts_of_tenant(deployment):
    rng, settings, expected_texts = random.Random(0), deployment.settings, []
    start_timestamp_ms = int(time.time() * 1000) - 10_000
    for index in range(3000):
        tenant = "rare" if index < 5 else rng.choices(["acme", "beta"], [1, 9])[0]
        event = {"tenant": tenant, "text": f"text {index}"}
        if tenant == "acme":
            expected_texts.insert(0, event["text"])
        partition = rng.choices(range(4), [20, 5, 1, 0])[0]
        deployment.produce_record(settings.text_topic, event, partition=partition, timestamp=start_timestamp_ms + index)
    deployment.send_events(b"not JSON", None)
    transactional_producer = deployment.create_producer(**{"transactional.id": settings.text_topic})
    transactional_producer.init_transactions()
    transactional_producer.begin_transaction()
    deployment.send_events({"tenant": "acme", "text": "aborted"}, producer=transactional_producer, partition=3)
    transactional_producer.abort_transaction()

    assert fetch_recent_texts(settings, "acme", 50) == expected_texts[:50]
    assert fetch_recent_texts(settings, "acme", 5000) == expected_texts
    assert len(fetch_recent_texts(settings, "rare", 50)) == 5
    assert fetch_recent_texts(settings, "rare", 50, max_scanned_records=100) == []
