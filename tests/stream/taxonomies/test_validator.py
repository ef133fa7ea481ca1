import asyncio

from aiokafka import ConsumerRecord

from topicstream.stream.taxonomies import validator
from topicstream.stream.worker.metrics import Metrics
from topicstream.stream.worker.settings import WorkerSettings


def test_validator_on_unexpected_parser_error_returns_dead_letter(monkeypatch):
    def raise_recursion_error(value):
        raise RecursionError

    async def validate_update(update):
        update_validator = validator.UpdateValidator(WorkerSettings(), Metrics(), reporter=None)  # never started
        try:
            return update_validator._validate_update(update)
        finally:
            await update_validator.close()

    monkeypatch.setattr(validator, "parse_taxonomy", raise_recursion_error)
    update = ConsumerRecord("updates", 0, 3, 0, 0, b"acme", b"{}", None, 4, 2, ())
    dead_letter, reason = asyncio.run(validate_update(update))
    assert (dead_letter.topic, dead_letter.value, reason) == ("dead-letters", b"{}", "invalid_taxonomy")
    assert b"RecursionError" in dict(dead_letter.headers)["error.message"]
