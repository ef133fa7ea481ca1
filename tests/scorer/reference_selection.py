"""Random taxonomies, and a plain-Python reference of the rules that select topics."""

from topicstream import Taxonomy

# Few values, so that ties, and scores or confidences equal to a minimum, are frequent.
PROBABILITIES = [0.0, 0.000001, 0.1, 0.3, 0.5, 0.500001, 0.7, 0.999999, 1.0]
LABEL_IDS = ["a", "b", "B", "10", "9", "é", "z", "ab", "a b", "Z"]


def generate_taxonomy(rng, **overrides):
    """Return a taxonomy of 1 to 10 distinctly named labels in random order, with random values for every rule."""

    def sample_optional(values, probability):
        return rng.choice(values) if rng.random() < probability else None

    label_ids = rng.sample(LABEL_IDS, rng.randint(1, len(LABEL_IDS)))
    parent_ids = [index and sample_optional(label_ids[:index], 0.6) for index in range(len(label_ids))]
    labels = [
        {
            "id": label_id,
            "name": f"topic {LABEL_IDS.index(label_id)}",
            "parent": parent_id or None,
            "threshold": sample_optional(PROBABILITIES, 0.2),
            "fallback": label_id not in parent_ids and rng.random() < 0.3,
        }
        for label_id, parent_id in zip(label_ids, parent_ids, strict=True)
    ]
    fields = {
        "mode": rng.choice(["multi", "single"]),
        "threshold": sample_optional(PROBABILITIES, 0.4),
        "min_confidence": sample_optional(PROBABILITIES, 0.4),
        "max_depth": sample_optional([1, 2, 3], 0.4),
        "max_topics": rng.randint(1, 11),
    }
    return Taxonomy(labels=rng.sample(labels, len(labels)), **fields | overrides)


def select_reference_ids(taxonomy, scores, confidences, default_min_confidence):
    """Return the ids of one text's topics, in order. `scores` and `confidences` have one value per label.

    Labels must have distinct names, and each fallback label must set `fallback`.
    """
    labels, paths = taxonomy.labels, taxonomy.paths
    score_by_id = {label.id: score for label, score in zip(labels, scores, strict=True)}
    confidence_by_id = {label.id: confidence for label, confidence in zip(labels, confidences, strict=True)}

    def get_threshold(label):
        inherits_threshold = label.threshold is None and taxonomy.mode == "multi" and not label.fallback
        return taxonomy.threshold if inherits_threshold else label.threshold

    def meets_threshold(label):
        return score_by_id[label.id] >= (get_threshold(label) or 0)

    def meets_min_confidence(label):
        if taxonomy.min_confidence is not None:
            return confidence_by_id[label.id] >= taxonomy.min_confidence
        return get_threshold(label) is not None or confidence_by_id[label.id] >= default_min_confidence

    def is_reportable(label_id):
        return taxonomy.max_depth is None or len(paths[label_id]) < taxonomy.max_depth

    def filter_descendants(label_ids, ancestor_id):
        return {label_id for label_id in label_ids if ancestor_id is None or ancestor_id in paths[label_id]}

    eligible_labels = [label for label in labels if meets_threshold(label)]
    matched_ids = {label.id for label in eligible_labels if not label.fallback and meets_min_confidence(label)}
    topic_ids = set(filter(is_reportable, matched_ids))
    fallback_labels = [
        label
        for label in eligible_labels
        if label.fallback
        and is_reportable(label.id)
        and (label.parent is None or label.parent in topic_ids)
        and not filter_descendants(topic_ids, label.parent)
    ]
    if taxonomy.mode == "multi":
        topic_ids |= {label.id for label in fallback_labels}
        return sorted(topic_ids, key=lambda label_id: (-score_by_id[label_id], label_id))[: taxonomy.max_topics]

    # Single mode returns the best label however low its confidence is, unless the taxonomy sets min_confidence.
    regular_ids = {label.id for label in eligible_labels if not label.fallback}
    candidate_ids = regular_ids if taxonomy.min_confidence is None else matched_ids

    def get_subtree_score(root_id):
        subtree_ids = filter_descendants(candidate_ids, root_id) | (candidate_ids & {root_id})
        return max((score_by_id[label_id] for label_id in subtree_ids), default=0)

    # A label at max_depth represents its subtree. A fallback label replaces its parent's subtree, and wins a tie.
    sort_keys = [(-get_subtree_score(label.parent), 0, label.id) for label in fallback_labels]
    for label_id in filter(is_reportable, candidate_ids):
        is_at_max_depth = len(paths[label_id]) + 1 == taxonomy.max_depth
        sort_keys.append((-(get_subtree_score(label_id) if is_at_max_depth else score_by_id[label_id]), 1, label_id))
    return [label_id for *_, label_id in sorted(sort_keys)[:1]]
