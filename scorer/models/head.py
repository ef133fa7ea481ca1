"""The scoring head of the bi-encoder: its parameters outside the encoder. `training/tasks/head_fitting.py` fits it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.scorer.encoders.bert import BertConfig

MARGIN_SLOPE = 3
# At this cosine similarity to a prototype's embedding, a label receives half of the prototype's direction.
PROTOTYPE_SIMILARITY_THRESHOLD = 0.75
PROTOTYPE_INVERSE_TEMPERATURE = 50
_LABEL_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Head:
    """The parameters that map a text embedding and a label embedding to a score:

        logit = slope * (text @ (label - mean_label_embedding) + lexical_weight * overlap - threshold)
        margin = slope * specificity_weight * max(0, specificity)
        score = sigmoid(apply_margin(logit, margin))

    `overlap` is the fraction of the label's name that occurs in the text. `specificity` predicts how far the cosine
    similarity between the label and its positive texts is above the average. It is higher for a specific label than
    for a broad one, and so is the similarity of that label's hard negatives, which the margin compensates for.
    """

    slope: Tensor
    lexical_weight: Tensor
    specificity_weight: Tensor
    threshold: Tensor
    mean_label_embedding: Tensor  # [hidden_size]: subtracted because some texts are similar to it whatever their topic
    specificity_coefficients: Tensor  # [hidden_size + 2]: regression coefficients for `build_specificity_features`
    stem_ids: Tensor  # [vocab_size]: for each token, the id of the token that represents all its inflections
    stem_idf: Tensor  # [vocab_size]: the inverse document frequency of each stem id
    prototype_embeddings: Tensor  # [prototype_count, hidden_size]: the most frequent training labels
    prototype_directions: Tensor  # [prototype_count, hidden_size]: the discriminant direction of each one's texts

    @classmethod
    def from_state_dict(cls, state_dict: Mapping[str, Tensor], config: BertConfig) -> Self:
        """Load the `head.*` tensors of `state_dict`. If it has none, return a head that uses only cosine similarity."""
        if "head.slope" in state_dict:
            return cls(**{field.name: state_dict[f"head.{field.name}"] for field in fields(cls)})
        return cls(
            slope=torch.tensor(20.0),
            lexical_weight=torch.tensor(0.0),
            specificity_weight=torch.tensor(0.0),
            threshold=torch.tensor(0.2),
            mean_label_embedding=torch.zeros(config.hidden_size),
            specificity_coefficients=torch.zeros(config.hidden_size + 2),
            stem_ids=torch.arange(config.vocab_size, dtype=torch.int32),
            stem_idf=torch.ones(config.vocab_size),
            prototype_embeddings=torch.empty(0, config.hidden_size),
            prototype_directions=torch.empty(0, config.hidden_size),
        )

    def to_state_dict(self) -> dict[str, Tensor]:
        return {f"head.{field.name}": getattr(self, field.name).clone() for field in fields(self)}

    def apply_prototypes(self, label_embeddings: Tensor) -> Tensor:
        """Add the directions of similar prototypes to each row of `label_embeddings`, and L2-normalise it.

        The softmax includes a null prototype at `PROTOTYPE_SIMILARITY_THRESHOLD`, so a row that is similar to no
        prototype is effectively unchanged.
        """
        embeddings, directions = self._float32_prototypes
        outputs = []
        for batch in label_embeddings.split(_LABEL_BATCH_SIZE):
            similarity = F.pad(batch @ embeddings.T, (0, 1), value=PROTOTYPE_SIMILARITY_THRESHOLD)
            outputs.append(batch + (PROTOTYPE_INVERSE_TEMPERATURE * similarity).softmax(1)[:, :-1] @ directions)
        return F.normalize(torch.cat(outputs))

    @cached_property
    def _float32_prototypes(self) -> tuple[Tensor, Tensor]:
        return self.prototype_embeddings.float(), self.prototype_directions.float()


def build_specificity_features(label_embeddings: Tensor, name_token_counts: list[int]) -> Tensor:
    """Append two columns to `label_embeddings`: the scaled logarithm of `name_token_counts`, and an intercept."""
    log_lengths = 0.3 * torch.tensor(name_token_counts).clamp(min=1).log()[:, None]
    return torch.cat([label_embeddings, log_lengths, torch.ones_like(log_lengths)], dim=1)


def apply_margin(logits: Tensor, margins: Tensor) -> Tensor:
    """Return `min(logits, MARGIN_SLOPE * (logits - margins))`.

    The result is 0 (a score of 0.5) where `logits == margins`. It equals `logits` from `1.5 * margins` upward, so the
    margins do not reorder high-scoring labels.
    """
    return torch.minimum(logits, (logits - margins).mul_(MARGIN_SLOPE))
