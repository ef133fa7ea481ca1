"""Runs a worker as a process: logging, signal handling and the exit status."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NoReturn

import uvloop

from topicstream.stream.logs import configure_logging, format_redacted_error
from topicstream.stream.worker.settings import WorkerSettings
from topicstream.stream.worker.worker import Worker

if TYPE_CHECKING:
    from topicstream.scorer.classifier import Classifier

log = logging.getLogger(__name__)


def serve_and_exit(settings: WorkerSettings, load_classifier: Callable[[str], "Classifier"]) -> NoReturn:
    """Run a worker until SIGTERM or SIGINT, then exit with status 0. Exit with status 1 after a fatal error."""
    configure_logging(settings.log_level, settings.log_format)
    # This handler applies while the models load. Without one, PID 1 in a container ignores SIGTERM.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    exit_status = 0
    try:
        classifiers = {}
        for model_name in dict.fromkeys([settings.model, *settings.playground_models]):
            log.info("Loading the model %s", model_name)
            classifiers[model_name] = load_classifier(model_name)
        # The objects allocated so far live until exit. Scanning them in every full collection would pause the pipeline.
        gc.freeze()
        gc.set_threshold(50_000)
        # `uvloop.run` is not used, because it waits for client tasks that are still retrying an unreachable broker.
        loop = uvloop.new_event_loop()
        asyncio.set_event_loop(loop)
        loop.run_until_complete(_run_until_signal(settings, classifiers))
    except Exception as error:
        log.error("%s", format_redacted_error(error))
        exit_status = 1
    logging.shutdown()
    os._exit(exit_status)  # normal interpreter shutdown can crash while a thread is blocked in a model call


async def _run_until_signal(settings: WorkerSettings, classifiers: Mapping[str, "Classifier"]) -> None:
    stop_event = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
    await Worker(settings, classifiers).run(stop_event)
