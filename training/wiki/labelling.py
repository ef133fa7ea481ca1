"""Algorithm 1 of Ding et al. (2022): an article's labels are the root categories nearest to it."""

from collections.abc import Callable, Iterable


class NearestRootIndex:
    """Maps each category to its nearest roots, by a breadth-first search from all roots.

    The search visits a category once, at its minimum distance, so it terminates on cycles.
    """

    def __init__(self, roots: Iterable[str], get_subcategories: Callable[[str], Iterable[str]], max_depth: int) -> None:
        frontier = {root: frozenset([root]) for root in roots}
        self._distance_and_roots = {root: (0, nearest_roots) for root, nearest_roots in frontier.items()}
        for distance in range(1, max_depth + 1):
            next_frontier: dict[str, frozenset[str]] = {}
            for parent, parent_roots in frontier.items():
                for child in get_subcategories(parent):
                    if child not in self._distance_and_roots:
                        child_roots = next_frontier.get(child)
                        next_frontier[child] = child_roots | parent_roots if child_roots else parent_roots
            frontier = next_frontier
            self._distance_and_roots.update(
                (category, (distance, nearest_roots)) for category, nearest_roots in frontier.items()
            )

    def get_nearest_roots(self, categories: Iterable[str]) -> list[str]:
        """Return the roots nearest to any of `categories`: several on a tie, and none beyond `max_depth`."""
        entries = [self._distance_and_roots[name] for name in categories if name in self._distance_and_roots]
        min_distance = min((distance for distance, _ in entries), default=0)
        return sorted({root for distance, roots in entries if distance == min_distance for root in roots})
