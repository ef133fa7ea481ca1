"""Tuning of a taxonomy: encode a sample of texts, fit the corrections, and store them in a copy."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy, Tuning
from topicstream.scorer.classifier import Classifier
from topicstream.scorer.label_text import build_label_texts
from topicstream.scorer.model_names import CASCADE_MODEL, FAST_MODEL
from topicstream.scorer.models.cascade import get_bi_encoder
from topicstream.scorer.tuning.fit import REFERENCE_SLOPE, fit_corrections
from topicstream.scorer.tuning.tuned_weights import quantize_tuned_label

MIN_TEXT_COUNT = 8
_TEXT_BATCH_SIZE = 256
_MIN_STORED_CORRECTION = 0.05  # a correction that cannot change a logit by more than this is not stored


def tune_taxonomy(
    classifier: Classifier,
    taxonomy: Taxonomy,
    texts: Sequence[str],
    gold: NDArray[np.bool_] | None = None,
    on_progress: Callable[[int], None] = lambda text_count: None,
) -> Taxonomy:
    """Return a copy of `taxonomy` that is tuned on `texts`. An existing `tuned` section is replaced.

    `gold` holds the gold labels, with shape [text_count, label_count]; a row with no true value is an unlabelled text.
    `on_progress` is called with the size of each encoded batch.
    """
    if (bi_encoder := get_bi_encoder(classifier.model)) is None:
        raise TopicstreamError(
            f"The model {classifier.name} has no label embeddings to tune. Use {FAST_MODEL} or {CASCADE_MODEL}."
        )
    taxonomy = taxonomy.model_copy(update={"tuned": None})
    targets = torch.zeros(len(texts), len(taxonomy.labels), dtype=torch.bool) if gold is None else torch.tensor(gold)

    batch_outputs, is_scorable = [], []
    with torch.no_grad():
        compiled = bi_encoder.compile(taxonomy)
        for start in range(0, len(texts), _TEXT_BATCH_SIZE):
            batch_texts = texts[start : start + _TEXT_BATCH_SIZE]
            batch = classifier.tokenize_texts(batch_texts, [taxonomy] * len(batch_texts))
            batch_outputs.append(bi_encoder.compute_logits(bi_encoder.encode_windows(batch), batch, compiled))
            is_scorable += [text.is_scorable for text in batch]
            on_progress(len(batch))
    if (scorable_count := sum(is_scorable)) < MIN_TEXT_COUNT:
        raise TopicstreamError(
            f"Tuning needs at least {MIN_TEXT_COUNT} texts that are not flagged unreadable or no_content; "
            f"there are {scorable_count}."
        )
    logit_scale = float(bi_encoder.head.slope) / REFERENCE_SLOPE
    embeddings, logits = (torch.cat(tensors).cpu()[is_scorable] for tensors in zip(*batch_outputs, strict=True))
    sample = embeddings, logits / logit_scale, targets[is_scorable]

    weights, biases = (logit_scale * tensor for tensor in fit_corrections(*sample))
    label_texts = build_label_texts(taxonomy, bi_encoder.tokenizer.is_word)
    tuned_labels = {
        label.id: quantize_tuned_label(label_text, label_weights, float(bias))
        for label, label_text, label_weights, bias in zip(taxonomy.labels, label_texts, weights, biases, strict=True)
        if label_weights.norm() + bias.abs() > _MIN_STORED_CORRECTION
    }
    tuning = Tuning(model=bi_encoder.name, labels=tuned_labels, supervised=bool(targets.any()))
    return taxonomy.model_copy(update={"tuned": tuning})
