"""Encoding and decoding of a taxonomy's `tuned` section, which holds a linear correction to each label's logit."""

import logging
from base64 import b64decode, b64encode
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from topicstream.schemas.taxonomy import Taxonomy, TunedLabel
from topicstream.scorer.label_text import LabelText

logger = logging.getLogger(__name__)


def quantize_tuned_label(label_text: LabelText, weights: Tensor, bias: float) -> TunedLabel:
    """Encode `weights` as base64 int8 values with one scale, together with `bias` and the digest of `label_text`."""
    scale = float(weights.abs().max()) / 127
    quantized_weights = (weights / (scale or 1)).round().to(torch.int8).numpy()
    encoded_weights = b64encode(quantized_weights.tobytes()).decode()
    return TunedLabel(wording=label_text.compute_digest(), weights=encoded_weights, scale=scale, bias=bias)


def warn_on_model_mismatch(taxonomy: Taxonomy, model_name: str) -> None:
    if taxonomy.tuned and taxonomy.tuned.model != model_name:
        logger.warning(
            "Taxonomy %s: the tuned weights are ignored, because tuned.model is %r and the loaded model is %r.",
            taxonomy.version,
            taxonomy.tuned.model,
            model_name,
        )


def load_tuned_weights(
    taxonomy: Taxonomy, label_texts: Sequence[LabelText], model_name: str, hidden_size: int
) -> tuple[Tensor, Tensor]:
    """Return the [label_count, hidden_size] weights and [label_count] biases that are stored in `taxonomy`.

    A label's values are 0 if it is not tuned, was tuned for a model other than `model_name`, or has changed since.
    """
    weights, biases = np.zeros((len(label_texts), hidden_size), np.float32), np.zeros(len(label_texts), np.float32)
    if taxonomy.tuned and taxonomy.tuned.model == model_name:
        stale_count = 0
        for index, (label, label_text) in enumerate(zip(taxonomy.labels, label_texts, strict=True)):
            if tuned_label := taxonomy.tuned.labels.get(label.id):
                quantized_weights = np.frombuffer(b64decode(tuned_label.weights), np.int8)
                if tuned_label.wording == label_text.compute_digest() and len(quantized_weights) == hidden_size:
                    weights[index], biases[index] = quantized_weights * tuned_label.scale, tuned_label.bias
                else:
                    stale_count += 1
        if stale_count:
            logger.warning(
                "Taxonomy %s: the tuned weights of %d labels are ignored, because those labels changed after tuning.",
                taxonomy.version,
                stale_count,
            )
    return torch.from_numpy(weights), torch.from_numpy(biases)
