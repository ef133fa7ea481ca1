"""Fitting of a linear correction to each label's logit, from a sample of text embeddings.

The functions take `embeddings` of shape [text_count, hidden_size], and `logits` and boolean `targets` of shape
[text_count, label_count]. A row of `targets` with no true value is an unlabelled text. Logits are scaled to
`REFERENCE_SLOPE` per unit of cosine similarity, regardless of the model's own calibration.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

REFERENCE_SLOPE = 20
SELF_TRAINING_ITERATIONS = 12
# Each tuple is (half_saturation_count, min_weight, max_weight). The weight is in logits per unit of cosine similarity
# to a label's centroid, and `adaptation_strength` interpolates between the two. A label with half_saturation_count
# texts gets half of that weight.
CENTROID_WEIGHTS = ((5, 6, 16), (100, 5, 40))
CLASS_BALANCE_PENALTY = 2  # at full adaptation_strength, the logit penalty per unit of log(a label's text count)
INVERSE_TEMPERATURE = 2  # of the softmax that assigns texts to labels
OFF_TOPIC_LOGIT_THRESHOLD = -1  # a text whose highest logit is this value has an assignment weight of 0.5
# A label's correction is 0 at this fraction of the mean similarity between its texts and its centroid, so that a label
# with no texts in the sample can still outscore it.
BASELINE_SIMILARITY_RATIO = 0.72
WHITENING_REGULARIZATION = 12  # added to the normalised eigenvalues; a larger value whitens less
RIDGE_PENALTY = 0.001


def fit_corrections(embeddings: Tensor, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the [label_count, hidden_size] weights and [label_count] biases of a linear term to add to `logits`."""
    weights, biases = _fit_by_self_training(embeddings, logits, targets)
    if (is_labelled := targets.any(1)).any():
        labelled_embeddings = embeddings[is_labelled]
        corrected_logits = logits[is_labelled] + F.linear(labelled_embeddings, weights, biases)
        residual_weights, residual_biases = _fit_supervised(labelled_embeddings, corrected_logits, targets[is_labelled])
        weights, biases = weights + residual_weights, biases + residual_biases
    return weights, biases


def _fit_by_self_training(embeddings: Tensor, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return weights and biases that move each label toward the centroid of the texts assigned to it (soft k-means).

    A text whose untuned `logits` are all low contributes almost nothing to any centroid, and a label with few assigned
    texts gets a small correction.
    """
    mean = embeddings.mean(0)
    centered = embeddings - mean
    # Partial whitening scales down the dominant principal components, which prevents a cluster of off-topic texts from
    # being assigned to one label.
    eigenvalues, eigenvectors = torch.linalg.eigh(centered.T @ centered)
    projection = eigenvectors * (eigenvalues / eigenvalues.mean().clamp(min=1e-9) + WHITENING_REGULARIZATION).rsqrt()
    projection *= centered.norm(dim=1).mean() / (centered @ projection).norm(dim=1).mean().clamp(min=1e-9)
    whitened = centered @ projection
    on_topic_weights = torch.sigmoid(3 * (logits.amax(1, keepdim=True) - OFF_TOPIC_LOGIT_THRESHOLD))
    is_labelled = targets.any(1)

    def compute_assignments(current_logits: Tensor) -> Tensor:
        assignments = (INVERSE_TEMPERATURE * current_logits).softmax(1).mul_(on_topic_weights)
        assignments[is_labelled] = targets[is_labelled].float()
        return assignments

    # adaptation_strength approaches 1 only if most texts are on topic and the labels are fairly balanced. Otherwise,
    # large centroid weights would misclassify the texts of labels that are absent from the sample.
    assignments = compute_assignments(logits)
    text_counts = assignments.sum(0)
    class_balance = text_counts.quantile(0.25) / text_counts.mean().clamp(min=1e-6)
    on_topic_fraction = ((logits.amax(1) > 0) | is_labelled).float().mean()
    adaptation_strength = _apply_ramp(class_balance, 0.3, 0.55) * _apply_ramp(on_topic_fraction, 0.5, 0.7)
    for _ in range(SELF_TRAINING_ITERATIONS):
        text_counts = assignments.sum(0)
        centroids = F.normalize(assignments.T @ whitened)
        similarities = whitened @ centroids.T
        centroid_weights = _compute_centroid_weights(text_counts, adaptation_strength)
        baselines = BASELINE_SIMILARITY_RATIO * (assignments * similarities).sum(0) / text_counts.clamp(min=1e-6)
        balance_penalties = adaptation_strength * CLASS_BALANCE_PENALTY * (text_counts + 20).log()
        assignments = compute_assignments(logits + centroid_weights * (similarities - baselines) - balance_penalties)
    weights = centroid_weights[:, None] * centroids @ projection.T
    return weights, -weights @ mean - centroid_weights * baselines


def _compute_centroid_weights(text_counts: Tensor, adaptation_strength: Tensor) -> Tensor:
    """Return the sum of the `CENTROID_WEIGHTS` terms for each label, given its soft count in `text_counts`."""
    terms = []
    for half_saturation_count, min_weight, max_weight in CENTROID_WEIGHTS:
        weight = min_weight + adaptation_strength * (max_weight - min_weight)
        terms.append(weight * text_counts / (text_counts + half_saturation_count))
    return torch.stack(terms).sum(0)


def _apply_ramp(value: Tensor, lower_bound: float, upper_bound: float) -> Tensor:
    """Map `value` linearly from [lower_bound, upper_bound] to [0, 1], and clamp it to that range."""
    return ((value - lower_bound) / (upper_bound - lower_bound)).clamp(0, 1)


def _fit_supervised(embeddings: Tensor, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return weights and biases from ridge logistic regression on labelled texts, with `logits` as a fixed offset.

    A label with no positive row in `targets` gets no correction, because a small sample does not show that it is rare.
    """
    has_positives = targets.any(0)
    mean = embeddings.mean(0)
    centered, offsets, float_targets = embeddings - mean, logits[:, has_positives], targets[:, has_positives].float()
    coefficients = torch.zeros(int(has_positives.sum()), embeddings.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([coefficients], max_iter=50, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        # Each positive label is ranked against all negative labels and a null class whose logit is 0.
        corrected_logits = offsets + centered @ coefficients.T
        null_logits = corrected_logits.new_zeros(len(corrected_logits), 1)
        negative_logits = torch.cat([null_logits, corrected_logits.masked_fill(float_targets.bool(), -1e4)], 1)
        ranking_losses = F.softplus(negative_logits.logsumexp(1, keepdim=True) - corrected_logits)
        loss = (ranking_losses * float_targets).sum() + RIDGE_PENALTY * coefficients.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    weights = embeddings.new_zeros(targets.shape[1], embeddings.shape[1])
    weights[has_positives] = coefficients.detach()
    return weights, -weights @ mean
