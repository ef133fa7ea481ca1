"""Operations on boolean [text_count, label_count] matrices that follow a taxonomy's hierarchy."""

import numpy as np
from scipy import sparse

from topicstream.schemas.dataset import LabelMatrix
from topicstream.schemas.taxonomy import Taxonomy


class LabelTree:
    def __init__(self, taxonomy: Taxonomy) -> None:
        self.label_ids = [label.id for label in taxonomy.labels]
        self.index_by_id = {label_id: index for index, label_id in enumerate(self.label_ids)}
        paths = [[self.index_by_id[ancestor_id] for ancestor_id in taxonomy.paths[id]] for id in self.label_ids]
        self.has_hierarchy = any(paths)
        ancestors = sparse.lil_array((len(paths), len(paths)), dtype=bool)
        for index, path in enumerate(paths):
            ancestors[index, path] = True
        self._ancestors = ancestors.tocsr()  # [i, j] is true if label j is an ancestor of label i
        depths = np.array([len(path) + 1 for path in paths])
        self._is_reportable = depths <= (taxonomy.max_depth or depths)
        # The parent index of each fallback label, or None at the root.
        self._fallback_parents = {
            index: path[-1] if path else None
            for index, path in enumerate(paths)
            if self.label_ids[index] in taxonomy.fallback_ids
        }
        self.root_fallback_indices = [index for index, parent in self._fallback_parents.items() if parent is None]

    def add_ancestors(self, labels: LabelMatrix) -> LabelMatrix:
        """Return the ancestor-closed sets of `labels`, without the labels that are deeper than `max_depth`."""
        return (labels | self._get_ancestors(labels)) & self._is_reportable

    def remove_ancestors(self, labels: LabelMatrix) -> LabelMatrix:
        """Return the most specific of `labels`: those with no descendant in the same row."""
        return labels & ~self._get_ancestors(labels)

    def get_descendants(self, labels: LabelMatrix) -> LabelMatrix:
        return np.asarray(labels @ self._ancestors.T)

    def has_regular_topic(self, labels: LabelMatrix) -> LabelMatrix:
        """Return, for each row of `labels`, whether it has a label that is not a fallback label at the root."""
        return np.asarray(np.delete(labels, self.root_fallback_indices, axis=1).any(axis=1))

    def remove_implied_fallbacks(self, predicted: LabelMatrix, gold: LabelMatrix) -> LabelMatrix:
        """Return `predicted` without each fallback label that says "no child fits" where `gold` has no such child.

        Both matrices must be ancestor-closed.
        """
        predicted, gold_parents = predicted.copy(), self._get_ancestors(gold)
        for index, parent in self._fallback_parents.items():
            predicted[:, index] &= gold.any(axis=1) if parent is None else gold_parents[:, parent]
        return predicted

    def _get_ancestors(self, labels: LabelMatrix) -> LabelMatrix:
        return np.asarray(labels @ self._ancestors)
