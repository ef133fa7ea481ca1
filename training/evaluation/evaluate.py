"""Evaluate the topics that the worker would publish for a labelled dataset."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from topicstream.schemas.dataset import LabelledDataset
from topicstream.scorer.classifier import Classifier
from topicstream.training.evaluation.estimates import Estimate, estimate_proportion
from topicstream.training.evaluation.label_tree import LabelTree
from topicstream.training.evaluation.metrics import Metrics, compute_metrics
from topicstream.training.evaluation.predictions import Predictor


# The field names of both dataclasses are published as the JSON keys of `topicstream evaluate`.
@dataclass(frozen=True)
class OffTopicResult:
    rows: int
    tagged: Estimate | None


@dataclass(frozen=True)
class Evaluation:
    model: str
    set: str
    rows: int
    labels: int
    mode: str
    taxonomy_version: str
    none_is_a_class: bool
    has_hierarchy: bool
    texts_a_second: float
    metrics: Metrics
    off_topic_file: OffTopicResult | None


def evaluate_dataset(
    classifier: Classifier,
    dataset: LabelledDataset,
    report_progress: Callable[[int], None] = lambda text_count: None,
    off_topic_texts: Sequence[str] = (),
) -> Evaluation:
    """Evaluate `classifier` on `dataset`. `report_progress` receives the text count of each scored batch.

    `off_topic_texts` fit no label. They affect only `off_topic_file` in the result.
    """
    taxonomy = dataset.taxonomy
    predictor, tree = Predictor(classifier, taxonomy), LabelTree(taxonomy)
    start_time = time.perf_counter()
    predictions = predictor.predict_topics(dataset.texts, report_progress)
    elapsed_seconds = time.perf_counter() - start_time
    off_topic_result = None
    if off_topic_texts:
        is_tagged = tree.has_regular_topic(predictor.predict_topics(off_topic_texts, report_progress).topics)
        off_topic_result = OffTopicResult(len(off_topic_texts), estimate_proportion(is_tagged))
    return Evaluation(
        model=classifier.name,
        set=dataset.name,
        rows=len(dataset.texts),
        labels=len(taxonomy.labels),
        mode=taxonomy.mode,
        taxonomy_version=taxonomy.version,
        none_is_a_class=dataset.has_none_class,
        has_hierarchy=tree.has_hierarchy,
        texts_a_second=len(dataset.texts) / elapsed_seconds,
        metrics=compute_metrics(tree, dataset.gold, predictions, has_none_class=dataset.has_none_class),
        off_topic_file=off_topic_result,
    )
