"""Diagnostics for taxonomies that are valid but are likely to be classified poorly."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from typing import Any

import torch

from topicstream.schemas.events import Result
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.hierarchy import Hierarchy
from topicstream.scorer.label_text import build_label_texts
from topicstream.scorer.models.base import Model
from topicstream.scorer.models.bi_encoder import BiEncoderModel
from topicstream.scorer.tuning.findings import Finding, format_label_paths
from topicstream.scorer.tuning.wording_check import check_languages, check_wording

SIMILARITY_THRESHOLD = 0.85  # the cosine similarity from which two labels are reported as "alike"
FREQUENCY_THRESHOLD = 0.9  # the fraction of texts from which a label is reported as "nearly_always_fires"
_LABEL_BATCH_SIZE = 1024


def check_taxonomy(
    taxonomy: Taxonomy, model: Model[Any], bi_encoder: BiEncoderModel, results: Sequence[Result] = ()
) -> list[Finding]:
    """Return all findings for `taxonomy` on `model`, given its `results` on a sample of texts.

    `bi_encoder` supplies the label embeddings and the vocabulary, which `model` may not have.
    """
    similar_labels = list(check_label_similarity(taxonomy, bi_encoder))
    similar_ids = {label_id for finding in similar_labels for label_id in finding.labels}
    return [
        *check_thresholds(taxonomy),
        *check_wording(taxonomy, bi_encoder.tokenizer.is_word),
        *check_languages(taxonomy, model, bi_encoder.tokenizer.is_word),
        *similar_labels,
        *check_label_frequency(taxonomy, results, similar_ids),
    ]


def check_thresholds(taxonomy: Taxonomy) -> Iterator[Finding]:
    """Yield a finding for the thresholds of `taxonomy` that single mode ignores."""
    if taxonomy.mode != "single":
        return
    advice = "To leave a text without a topic, set min_confidence."
    if taxonomy.threshold is not None:
        yield Finding("unused_threshold", [], f"Single mode ignores the threshold of {taxonomy.threshold}. {advice}")
    if ids := [
        label.id for label in taxonomy.labels if label.threshold and not taxonomy.get_criteria(label, 0).min_score
    ]:
        yield Finding(
            "unused_threshold", ids, f"Single mode ignores label thresholds that were tuned in format 1. {advice}"
        )


def check_label_similarity(taxonomy: Taxonomy, model: BiEncoderModel) -> Iterator[Finding]:
    """Yield a finding for each label of `taxonomy` that is too similar to an earlier label.

    Fallback labels, a label and its ancestor, and children with one name and different parents are not compared.
    """
    labels, paths = taxonomy.labels, format_label_paths(taxonomy)
    hierarchy = Hierarchy(taxonomy, torch.device("cpu"))
    embeddings = model.encode_labels(build_label_texts(taxonomy, model.tokenizer.is_word))
    embeddings = embeddings.index_fill(0, hierarchy.fallback_indices, 0)
    group_by_key: dict[str | int, int] = {}
    name_keys = [label.name.casefold() if label.parent else index for index, label in enumerate(labels)]
    name_groups = torch.tensor([group_by_key.setdefault(key, len(group_by_key)) for key in name_keys])
    for start in range(0, len(labels), _LABEL_BATCH_SIZE):
        batch = slice(start, start + _LABEL_BATCH_SIZE)
        # tril_ keeps only the similarities to earlier labels, so that each pair is considered once.
        similarities = (embeddings[batch] @ embeddings.T).tril_(start - 1)
        is_homonym = (name_groups[batch, None] == name_groups) & (hierarchy.parents[batch, None] != hierarchy.parents)
        similarities.masked_fill_(is_homonym, 0).scatter_(1, hierarchy.lineages[batch], 0)
        ancestor_rows = hierarchy.lineages - start
        descendants, levels = ((ancestor_rows >= 0) & (ancestor_rows < len(similarities))).nonzero(as_tuple=True)
        similarities[ancestor_rows[descendants, levels], descendants] = 0
        nearest = similarities.max(1)
        for row in torch.nonzero(nearest.values >= SIMILARITY_THRESHOLD)[:, 0].tolist():
            first, second = labels[int(nearest.indices[row])], labels[start + row]
            yield Finding(
                "alike",
                [first.id, second.id],
                f"The labels {paths[first.id]} and {paths[second.id]} are too similar for the model to distinguish "
                f"(cosine similarity {nearest.values[row]:.2f}). Merge them, or add a description or keywords to each.",
            )


def check_label_frequency(
    taxonomy: Taxonomy, results: Sequence[Result], similar_ids: Set[str] = frozenset()
) -> Iterator[Finding]:
    """Yield a finding for each label that covers none of `results`, or at least `FREQUENCY_THRESHOLD` of them.

    A label covers a result if it or a descendant is a topic. It is not expected to cover any if it is a fallback, is
    below `max_depth`, or can lose its texts to another label: a child with the same name, or one of `similar_ids`.
    """
    if not results:
        return
    paths, text_count = format_label_paths(taxonomy), len(results)
    counts: Counter[str] = Counter()
    for result in results:
        counts.update({label_id for topic in result.topics for label_id in (*topic.path, topic.id)})
    matched_child_names = {label.name.casefold() for label in taxonomy.labels if label.parent and counts[label.id]}
    parent_ids = {label.parent for label in taxonomy.labels}
    sibling_counts = Counter(label.parent for label in taxonomy.labels)
    for label in taxonomy.labels:
        count, is_fallback = counts[label.id], label.id in taxonomy.fallback_ids
        is_too_deep = taxonomy.max_depth is not None and len(taxonomy.paths[label.id]) >= taxonomy.max_depth
        has_matched_homonym = label.parent and label.name.casefold() in matched_child_names
        is_common_ancestor = label.id in parent_ids and sibling_counts[label.parent] == 1
        if not (count or is_fallback or is_too_deep or has_matched_homonym or label.id in similar_ids):
            message = f"{paths[label.id]} is a topic of none of the {text_count:,} texts."
            yield Finding("never_fires", [label.id], message)
        elif count >= FREQUENCY_THRESHOLD * text_count and not is_common_ancestor:
            advice = "Make its name more specific, add exclude phrases, or raise min_confidence."
            if is_fallback:
                advice = "It is a fallback, so add or describe the labels that those texts belong under."
            message = f"{paths[label.id]} is a topic of {count:,} of the {text_count:,} texts. {advice}"
            yield Finding("nearly_always_fires", [label.id], message)
