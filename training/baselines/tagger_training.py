"""Train a tagger on positive and random negative pairs, and evaluate it on held-out texts and on unseen tags."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.batching import TokenIds
from topicstream.training.baselines.tagger import MAX_WORDS, TaggerBaseline
from topicstream.training.baselines.word_vectors import WordVectors
from topicstream.training.datasets.corpus import Article

BATCH_SIZE = 64  # texts
LEARNING_RATE = 3e-3
HELD_OUT_FRACTION = 0.05  # of the tags, and of the texts
MIN_TAG_COUNT = 4

Example = tuple[TokenIds, list[int]]  # a text's word IDs and tag IDs


@dataclass(frozen=True)
class PairAccuracy:
    """The accuracy at a threshold of 0.5, on equal numbers of positive and random negative pairs."""

    accuracy: float
    pair_count: int
    tag_count: int


def train_tagger(
    articles: Iterable[Article], vectors: WordVectors, architecture: int, step_count: int, on_step: Callable[[], None]
) -> tuple[TaggerBaseline, PairAccuracy, PairAccuracy]:
    """Train a tagger on `articles`. Return it with its accuracy on held-out texts and its accuracy on unseen tags."""
    rng = random.Random(0)
    torch.manual_seed(0)
    model = TaggerBaseline(vectors.words, dict(vectors.arrays), {"architecture": architecture})
    tag_names, examples = _build_examples(model, articles, rng)
    tag_vectors = model.embed_tags(tag_names)

    # A text that has any unseen tag is excluded from training.
    unseen_tags = range(max(2, round(HELD_OUT_FRACTION * len(tag_names))))
    seen_tags = range(len(unseen_tags), len(tag_names))
    unseen_examples = _restrict_to_tags(examples, unseen_tags)
    seen_examples = _restrict_to_tags([(ids, tags) for ids, tags in examples if min(tags) in seen_tags], seen_tags)
    held_out_count = max(1, round(HELD_OUT_FRACTION * len(seen_examples)))
    held_out_examples, training_examples = seen_examples[:held_out_count], seen_examples[held_out_count:]
    if not unseen_examples or not training_examples:
        raise TopicstreamError(f"The corpus has too few labelled texts ({len(examples):,}) to hold out a test set.")

    def compute_logits(batch: list[Example], candidate_tags: range) -> Tensor:
        """Return [texts, 2] logits: for one of each text's tags, and for a negative from `candidate_tags`."""
        tag_ids = [(rng.choice(tags), _sample_negative_tag(tags, candidate_tags, rng)) for _, tags in batch]
        word_vectors, lengths = model.embed_words([ids for ids, _ in batch])
        logits: Tensor = model.network(word_vectors, lengths, tag_vectors[torch.tensor(tag_ids)])
        return logits

    targets = torch.tensor([1.0, 0.0])
    optimizer = torch.optim.Adam(model.network.parameters(), LEARNING_RATE)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    batches = (batch for _ in range(step_count) for batch in _shuffle_into_batches(training_examples, rng))
    for batch in islice(batches, step_count):
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(compute_logits(batch, seen_tags), targets.expand(len(batch), 2)).backward()
        optimizer.step()
        scheduler.step()
        on_step()
    model.arrays |= {name: tensor.numpy() for name, tensor in model.network.state_dict().items()}

    @torch.inference_mode()
    def measure_accuracy(test_examples: list[Example], candidate_tags: range) -> PairAccuracy:
        test_batches = _shuffle_into_batches(test_examples, rng)
        is_correct = torch.cat([(compute_logits(batch, candidate_tags) > 0) == targets for batch in test_batches])
        return PairAccuracy(is_correct.float().mean().item(), is_correct.numel(), len(candidate_tags))

    rng.seed(1)  # makes the test pairs independent of `step_count`
    return model, measure_accuracy(held_out_examples, seen_tags), measure_accuracy(unseen_examples, unseen_tags)


def _build_examples(
    model: TaggerBaseline, articles: Iterable[Article], rng: random.Random
) -> tuple[list[str], list[Example]]:
    """Return the tag names and examples of `articles`, shuffled. Texts and tags with no known word are dropped."""
    rows = [(model.encode_text(article.text)[:MAX_WORDS], article.labels) for article in articles]
    label_names = sorted({name for ids, labels in rows if ids for name in labels})
    tag_names = [name for name in label_names if model.encode_text(name)]
    if len(tag_names) < MIN_TAG_COUNT:
        raise TopicstreamError(
            f"The corpus needs at least {MIN_TAG_COUNT} labels with a word in --vectors, but has {len(tag_names)}."
        )
    rng.shuffle(tag_names)
    rng.shuffle(rows)
    id_by_name = {name: tag_id for tag_id, name in enumerate(tag_names)}
    examples = [(ids, [id_by_name[name] for name in labels if name in id_by_name]) for ids, labels in rows]
    return tag_names, [(ids, tags) for ids, tags in examples if ids and tags]


def _restrict_to_tags(examples: list[Example], candidate_tags: range) -> list[Example]:
    """Remove tags outside `candidate_tags`, and keep the `examples` that have both a positive and a negative tag."""
    restricted = ((ids, [tag for tag in tags if tag in candidate_tags]) for ids, tags in examples)
    return [(ids, tags) for ids, tags in restricted if 0 < len(tags) < len(candidate_tags)]


def _sample_negative_tag(positive_tags: list[int], candidate_tags: range, rng: random.Random) -> int:
    while (tag := rng.choice(candidate_tags)) in positive_tags:
        pass
    return tag


def _shuffle_into_batches(examples: list[Example], rng: random.Random) -> Iterator[list[Example]]:
    """Yield one epoch of `examples` as shuffled batches, bucketed by length to minimize padding."""
    sorted_examples = sorted(examples, key=lambda example: (len(example[0]), rng.random()))
    starts = range(0, len(sorted_examples), BATCH_SIZE)
    return (sorted_examples[start : start + BATCH_SIZE] for start in rng.sample(starts, len(starts)))
