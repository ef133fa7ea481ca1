"""The network that maps candidate features to confidences. `training/calibration/` fits it for each model."""

from pathlib import Path
from typing import Self, override

import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor, nn

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.confidence.features import LABEL_FEATURE_COUNT, PAIR_FEATURE_COUNT
from topicstream.scorer.storage.atomic_write import write_atomically
from topicstream.scorer.storage.checkpoint import read_tensors

CALIBRATOR_FILENAME = "calibrator.safetensors"
FORMAT_VERSION = 1

_PAIR_HIDDEN_SIZE = 16
_HIDDEN_SIZE = 32


class Calibrator(nn.Module):
    """Predicts each candidate's log-odds from its own features and from its relation to every other candidate.

    The relations are pooled, so the output is independent of the order of the candidates. They let the network
    suppress a near-synonym or sibling of a better label, and leave an unrelated second topic alone.
    """

    format_version: Tensor
    min_confidence: Tensor  # the default for taxonomies that do not set one

    def __init__(self) -> None:
        super().__init__()
        self.pair_encoder = nn.Linear(PAIR_FEATURE_COUNT, _PAIR_HIDDEN_SIZE)
        self.hidden = nn.Linear(LABEL_FEATURE_COUNT + 2 * _PAIR_HIDDEN_SIZE, _HIDDEN_SIZE)
        self.output = nn.Linear(LABEL_FEATURE_COUNT + _HIDDEN_SIZE, 1)
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))
        self.register_buffer("min_confidence", torch.tensor(0.5, dtype=torch.float64))

    @override
    def forward(self, label_features: Tensor, pair_features: Tensor, is_candidate: Tensor | None = None) -> Tensor:
        """Return [text_count, candidate_count] log-odds. `is_candidate` is false for padding in a training batch."""
        is_pair = ~torch.eye(label_features.shape[1], dtype=torch.bool, device=label_features.device)
        if is_candidate is not None:
            is_pair = is_pair & is_candidate[:, None]
        relations = F.softplus(self.pair_encoder(pair_features)) * is_pair[..., None]
        # Feature 1 is the other candidate's logit divided by 4, so strong competitors get the most weight.
        attention = (4 * pair_features[..., 1]).masked_fill(~is_pair, -1e4).softmax(-1)
        pooled = [relations.amax(2), (relations * attention[..., None]).sum(2)]
        hidden = F.silu(self.hidden(torch.cat([label_features, *pooled], -1)))
        log_odds: Tensor = self.output(torch.cat([label_features, hidden], -1))
        return log_odds[..., 0]

    @classmethod
    def from_file(cls, path: Path, device: torch.device) -> Self:
        state_dict = read_tensors(path)
        if (version := int(state_dict.get("format_version", 0))) != FORMAT_VERSION:
            raise TopicstreamError(f"{path} has calibrator format {version}; this release reads {FORMAT_VERSION}.")
        with torch.device("meta"):  # random initialisation would advance the host's generator
            calibrator = cls()
        calibrator.load_state_dict(state_dict, assign=True)
        return calibrator.to(device).requires_grad_(False)

    def save_to_directory(self, model_directory: Path) -> None:
        with write_atomically(model_directory / CALIBRATOR_FILENAME) as temporary_path:
            temporary_path.write_bytes(save(self.state_dict()))
