import random
from collections import Counter

import pytest

from topicstream.scorer.models.cross_encoder import ENTAILMENT_INDEX, NOT_ENTAILMENT_INDEX
from topicstream.training.datasets.corpus import Article
from topicstream.training.tasks.entailment import build_pairs, compute_balanced_weights

LABELS = "abcde"


@pytest.fixture
def articles():
    rng = random.Random(0)
    return [Article(str(index), tuple(rng.sample(LABELS, rng.randint(1, 3)))) for index in range(200)]


def test_build_pairs_returns_all_positives_and_one_negative_per_article(articles):
    pairs = build_pairs(articles, random.Random(0))
    for article in articles:
        *positives, (last_label, last_target) = [
            (label, target) for text, label, target in pairs if text == article.text
        ]
        assert positives == [(label, ENTAILMENT_INDEX) for label in article.labels]
        assert last_target == NOT_ENTAILMENT_INDEX
        assert last_label not in article.labels


def test_balanced_weights_are_equal_for_positives_and_negatives_of_each_label(articles):
    pairs = build_pairs(articles, random.Random(0))
    total_weights = Counter()
    for (_, label, target), weight in zip(pairs, compute_balanced_weights(pairs), strict=True):
        total_weights[label, target] += weight
    assert [total_weights[label, ENTAILMENT_INDEX] for label in LABELS] == pytest.approx(
        [total_weights[label, NOT_ENTAILMENT_INDEX] for label in LABELS]
    )
