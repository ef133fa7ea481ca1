import random

import pytest

from topicstream.training.wiki.labelling import NearestRootIndex


def find_nearest_roots_by_brute_force(children, roots, categories, max_depth):
    """Follow every path of up to `max_depth` edges from each of `roots`, including cyclic paths."""

    def iterate_distances(category, depth):
        if category in categories:
            yield depth + 1
        for child in children[category] if depth < max_depth else ():
            yield from iterate_distances(child, depth + 1)

    candidates = [(distance, root) for root in roots for distance in iterate_distances(root, 0)]
    return sorted({root for distance, root in candidates if distance == min(candidates)[0]})


@pytest.mark.parametrize("max_depth", range(5))
def test_nearest_roots_on_random_cyclic_graphs_match_brute_force(max_depth):
    rng, root_counts = random.Random(max_depth), set()
    for _ in range(60):
        names = [f"c{index}" for index in range(rng.randint(5, 30))]
        children = {name: rng.sample(names, rng.randint(0, 3)) for name in names}
        roots = rng.sample(names, rng.randint(1, 5))
        root_index = NearestRootIndex(roots, children.__getitem__, max_depth)
        for _ in range(10):
            categories = rng.sample(names, rng.randint(0, 3))
            expected = find_nearest_roots_by_brute_force(children, roots, categories, max_depth)
            assert root_index.get_nearest_roots(categories) == expected
            root_counts.add(len(expected))
    assert root_counts >= {0, 1, 2}
