"""A third-party sentence encoder has no head, so one is fitted when it loads, on a probe of text and label pairs.

Such an encoder uses te-wiki-fast's calibrator. The fit therefore makes its logits for the probe's non-matching pairs
resemble te-wiki-fast's. The probe is a random sample of 200 model-labelled pairs, each from a different taxonomy of
training/calibration/synthetic_taxonomies.jsonl.gz.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.batching import TokenIds
from topicstream.scorer.label_text import normalize_label_name
from topicstream.scorer.models.bi_encoder import BiEncoderModel, CompiledLabels
from topicstream.scorer.tokenization import TokenizedText

PROBE_PATH = Path(__file__).parents[1] / "weights" / "probe" / "pairs.tsv"  # columns: label, text

# The mean and the 99th percentile of te-wiki-fast's logits, before `apply_margin`, for the non-matching pairs.
REFERENCE_STATISTICS = (-0.935, 0.495)
# Random weights have an AUC of 0.50, mean-pooled bert-base-uncased 0.70, and the MiniLM and E5 encoders 0.85 to 0.91.
MIN_AUC = 0.75

_MAX_SCORE = 1 - 2**-24  # the largest float32 with a finite logit


@dataclass
class HeadlessEncoderModel(BiEncoderModel):
    """A bi-encoder whose fitted slope is `head.slope * logit_scale`.

    `head.slope` keeps its default, because it is the unit of the weights that a tuned taxonomy stores.
    """

    logit_scale: float = 1.0

    @override
    def score(self, groups: Sequence[tuple[Sequence[TokenizedText], CompiledLabels]]) -> list[Tensor]:
        group_logits = (scores.clamp_(max=_MAX_SCORE).logit_() for scores in super().score(groups))
        return [logits.mul_(self.logit_scale).sigmoid_() for logits in group_logits]


def fit_headless_encoder(model: BiEncoderModel) -> HeadlessEncoderModel:
    """Return `model`, which has the default head, with a fitted one. Raise an error if its AUC is below `MIN_AUC`."""
    name, encode = model.name, model.encode
    embeddings = _encode_probe(model)
    # E5, for one, has a cosine similarity of 0.75 between unrelated texts. Removing that common component improves its
    # ranking, and gives it the range that tuning, exclusions and the search for similar labels assume.
    if float((embeddings[0] @ embeddings[1].T).mean()) > model.head.threshold:
        mean_embedding = embeddings.mean((0, 1))
        embeddings = F.normalize(embeddings - mean_embedding, dim=-1)

        def encode_centered(sequences: Sequence[TokenIds]) -> Tensor:
            return F.normalize(model.encode(sequences) - mean_embedding)

        # Weights that were tuned on other embeddings must not apply, so the name depends on the probe too.
        digest = hashlib.sha256(name.encode() + PROBE_PATH.read_text("utf-8").encode()).hexdigest()
        name, encode = f"{name.rpartition('@')[0]}@{digest[:8]}", encode_centered

    label_embeddings, text_embeddings = embeddings.cpu()
    mean_label_embedding = label_embeddings.mean(0)
    similarities = text_embeddings @ (label_embeddings - mean_label_embedding).T
    if (auc := compute_auc(similarities)) < MIN_AUC:
        raise TopicstreamError(
            f"The sentence encoder {model.name} cannot match texts to topics: its AUC on {len(similarities)} built-in "
            f"English text and label pairs is {auc:.2f}. Chance is 0.50, and the minimum is {MIN_AUC}. "
            "Choose another model, or fine-tune this one with `topicstream train --backbone`."
        )
    mean, percentile = compute_negative_statistics(similarities)
    reference_mean, reference_percentile = REFERENCE_STATISTICS
    slope = (reference_percentile - reference_mean) / (percentile - mean)
    threshold = torch.tensor(mean - reference_mean / slope)
    head = replace(model.head, threshold=threshold, mean_label_embedding=mean_label_embedding)
    return HeadlessEncoderModel(
        name, model.device, model.tokenizer, encode, head, logit_scale=slope / float(head.slope)
    )


def read_probe() -> tuple[list[str], list[str]]:
    """Return the probe's labels and texts. A text matches only the label with the same index."""
    rows = [line.split("\t") for line in PROBE_PATH.read_text("utf-8").splitlines()]
    return [label for label, _ in rows], [text for _, text in rows]


def compute_auc(similarities: Tensor) -> float:
    """Return the fraction of the off-diagonal `similarities` that are below the diagonal one in their row."""
    return int((similarities < similarities.diagonal()[:, None]).sum()) / (similarities.numel() - len(similarities))


def compute_negative_statistics(similarities: Tensor) -> tuple[float, float]:
    """Return the mean and the 99th percentile of the off-diagonal `similarities`."""
    negatives = similarities[~torch.eye(len(similarities), dtype=torch.bool)]
    return float(negatives.mean()), float(negatives.quantile(0.99))


def _encode_probe(model: BiEncoderModel) -> Tensor:
    """Return the [2, pair_count, hidden_size] embeddings of the probe's labels and texts."""
    tokenizer, (labels, texts) = model.tokenizer, read_probe()
    phrases = [normalize_label_name(label, tokenizer.is_word) for label in labels] + texts
    sequences = [tokenizer.add_special_tokens(token_ids) for token_ids in tokenizer.encode_texts(phrases)]
    return model.encode(sequences).view(2, len(labels), -1)
