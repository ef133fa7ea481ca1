"""Device selection and CPU feature detection."""

import re

import torch

from topicstream.schemas.errors import TopicstreamError


def resolve_device(name: str) -> torch.device:
    """Validate `name` and return its device. "auto" selects CUDA if it is available, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", name):
        raise TopicstreamError(f"The device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise TopicstreamError(f"There is no device {name}: this machine has {torch.cuda.device_count()} CUDA devices.")
    return device


def has_cpu_feature(*features: str) -> bool:
    """Return whether the CPU supports any of the instruction sets in `features`."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(feature) for feature in features)
