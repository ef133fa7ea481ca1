"""A taxonomy's tree as tensors, for operations on a [text_count, label_count] matrix."""

from collections import Counter

import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.schemas.taxonomy import Taxonomy


class Hierarchy:
    def __init__(self, taxonomy: Taxonomy, device: torch.device) -> None:
        labels = taxonomy.labels
        index_by_id = {label.id: index for index, label in enumerate(labels)}
        ancestors = [[index_by_id[ancestor_id] for ancestor_id in taxonomy.paths[label.id]] for label in labels]
        level_count = 1 + max(map(len, ancestors))
        # Row i holds the ancestors of label i, root first, padded with i.
        self.lineages = torch.tensor(
            [path + [index] * (level_count - len(path)) for index, path in enumerate(ancestors)], device=device
        )
        # The parent of a root label is len(labels).
        self.parents = torch.tensor([path[-1] if path else len(labels) for path in ancestors], device=device)
        self.depths = torch.tensor([len(path) + 1 for path in ancestors], device=device)
        # The indices of the non-root labels at each depth, deepest first.
        self._levels = [(self.depths == depth).nonzero()[:, 0] for depth in range(level_count, 1, -1)]
        indices_by_rank = sorted(range(len(labels)), key=lambda index: labels[index].id, reverse=True)
        # Ties between labels are broken by id, so that no result depends on the order of the labels.
        self.ranks = torch.tensor(indices_by_rank).argsort().to(device)
        is_fallback = [label.id in taxonomy.fallback_ids for label in labels]
        self.fallback_indices = torch.tensor(is_fallback).nonzero()[:, 0].to(device)
        self.regular_indices = (~torch.tensor(is_fallback)).nonzero()[:, 0].to(device)

        names = [label.name.casefold() for label in labels]
        name_counts = Counter(name for name, path in zip(names, ancestors, strict=True) if path)
        homonyms = [index for index, path in enumerate(ancestors) if path and name_counts[names[index]] > 1]
        group_by_name = {name: group for group, name in enumerate({names[index]: None for index in homonyms})}
        self.homonym_indices = torch.tensor(homonyms, dtype=torch.long, device=device)
        self._homonym_groups = torch.tensor(
            [group_by_name[names[index]] for index in homonyms], dtype=torch.long, device=device
        )
        self.nbytes = self.lineages.nbytes + 100 * len(labels)

    def propagate_to_ancestors(self, values: Tensor, label_indices: Tensor) -> Tensor:
        """Return a [text_count, label_count] matrix with the maximum of `values` in each label's subtree, or else 0.

        `values[i, j]` is non-negative and belongs to the label `label_indices[i, j]`. Memory is proportional to the
        size of `values` times the depth of the tree, so use `reduce_subtrees` if every label has a value.
        """
        lineages = self.lineages[label_indices]
        output = values.new_zeros(len(values), len(self.lineages))
        return output.scatter_reduce_(1, lineages.flatten(1), values[..., None].expand_as(lineages).flatten(1), "amax")

    def reduce_subtrees(self, values: Tensor) -> Tensor:
        """Return the maximum of the [text_count, label_count] `values` over each label and its descendants."""
        maxima = values.clone()
        for indices in self._levels:
            maxima.scatter_reduce_(1, self.parents[indices].expand(len(values), -1), maxima[:, indices], "amax")
        return maxima

    def reduce_fallback_siblings(self, values: Tensor) -> Tensor:
        """Return, for each fallback label, the maximum of the non-negative `values` among its regular siblings."""
        sibling_parents = self.parents[self.regular_indices].expand(len(values), -1)
        maxima = values.new_zeros(len(values), len(self.lineages) + 1)
        maxima.scatter_reduce_(1, sibling_parents, values[:, self.regular_indices], "amax")
        return maxima[:, self.parents[self.fallback_indices]]

    def gather_fallback_parents(self, values: Tensor, root_value: int = 1) -> Tensor:
        """Return, for each fallback label, its parent's entry in `values`, or `root_value` if it has no parent."""
        return F.pad(values, (0, 1), value=root_value)[:, self.parents[self.fallback_indices]]

    def resolve_homonyms(self, logits: Tensor) -> Tensor:
        """Return `logits`, with labels that share a name ranked by the mean logit of their ancestors.

        Within each name, the label with the best ancestors keeps its logit, and the others lose the difference.
        """
        if not len(self.homonym_indices):
            return logits
        lineages = self.lineages[self.homonym_indices]
        is_ancestor = (lineages != self.homonym_indices[:, None]).float()
        context = F.embedding_bag(
            lineages, logits.T, per_sample_weights=is_ancestor / is_ancestor.sum(1, keepdim=True), mode="sum"
        ).T
        groups = self._homonym_groups.expand_as(context)
        best_context = (
            torch.full_like(context, -torch.inf).scatter_reduce_(1, groups, context, "amax").gather(1, groups)
        )
        return logits.index_add(1, self.homonym_indices, context - best_context)
