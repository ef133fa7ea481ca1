"""`worker`: run the tagging service."""

from typing import TYPE_CHECKING

from topicstream.cli.environment import validate_service_variables
from topicstream.cli.options import DeviceOption, ModelOption
from topicstream.scorer.model_names import DEFAULT_MODEL

if TYPE_CHECKING:
    from topicstream.scorer.classifier import Classifier


def run_worker(model: ModelOption = DEFAULT_MODEL, device: DeviceOption = "auto") -> None:
    """Run the service that tags text events from Kafka. Configure it with TOPICSTREAM_* variables."""
    from topicstream.stream.worker.process import serve_and_exit
    from topicstream.stream.worker.settings import WorkerSettings

    def load_classifier(model_name: str) -> "Classifier":
        from topicstream.scorer.classifier import Classifier

        return Classifier(model_name, device)

    validate_service_variables()
    serve_and_exit(WorkerSettings(model=model, device=device), load_classifier)
