"""Everything that the classifier precomputes for one version of a taxonomy."""

from typing import Any

import torch
from torch import Tensor

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.confidence.estimator import compute_evidence, estimate_confidences
from topicstream.scorer.confidence.features import FeatureExtractor
from topicstream.scorer.decision import TopicSelector
from topicstream.scorer.hierarchy import Hierarchy
from topicstream.scorer.models.base import CompiledTaxonomy, Model
from topicstream.scorer.models.bi_encoder import CompiledLabels
from topicstream.scorer.models.cascade import CompiledCascade, get_bi_encoder
from topicstream.scorer.tuning.tuned_weights import warn_on_model_mismatch

UNCALIBRATED_MIN_CONFIDENCE = 0.5


class PreparedTaxonomy:
    def __init__(self, model: Model[Any], taxonomy: Taxonomy) -> None:
        bi_encoder = get_bi_encoder(model)
        tunable_name = (bi_encoder or model).name
        warn_on_model_mismatch(taxonomy, tunable_name)
        self.compiled: CompiledTaxonomy = model.compile(taxonomy)
        self.hierarchy = Hierarchy(taxonomy, model.device)
        self._calibrator = model.calibrator
        # A cross-encoder often gives several unrelated labels a high score, so that is no evidence of a second topic.
        self._keeps_second_topics = bi_encoder is not None
        min_confidence = float(model.calibrator.min_confidence) if model.calibrator else UNCALIBRATED_MIN_CONFIDENCE
        self.selector = TopicSelector(taxonomy, self.hierarchy, min_confidence)
        self.extractor: FeatureExtractor | None = None
        if model.calibrator:
            tuning = taxonomy.tuned if taxonomy.tuned and taxonomy.tuned.model == tunable_name else None
            self.extractor = FeatureExtractor(
                self.hierarchy,
                self.compiled.label_embeddings,
                _get_margins(self.compiled),
                self.hierarchy.regular_indices,
                is_tuned=tuning is not None,
                is_supervised=bool(tuning and tuning.supervised),
            )
        self.nbytes = self.compiled.nbytes + self.hierarchy.nbytes + self.selector.nbytes

    def select_topics(self, scores: Tensor, token_counts: list[int]) -> tuple[Tensor, Tensor]:
        """Return every label's confidence, and the output of `TopicSelector.select_top_k`."""
        evidence = compute_evidence(scores, self.hierarchy)
        if self._calibrator and self.extractor:
            counts = torch.tensor(token_counts).to(scores.device, non_blocking=True)
            confidences = estimate_confidences(
                evidence, counts, self.extractor, self._calibrator, keeps_second_topics=self._keeps_second_topics
            )
        else:
            confidences = scores.clone()
        return confidences, self.selector.select_top_k(scores, evidence, confidences)


def _get_margins(compiled: CompiledTaxonomy) -> Tensor:
    labels = compiled.labels if isinstance(compiled, CompiledCascade) else compiled
    if isinstance(labels, CompiledLabels):
        return labels.margins
    return torch.zeros(len(compiled.label_embeddings), device=compiled.label_embeddings.device)
