"""The three architectures of Pushp and Srivastava (2017), which predict whether a text is related to a tag."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.batching import TokenIds
from topicstream.scorer.label_text import build_label_texts
from topicstream.scorer.tokenization import TokenizedText
from topicstream.training.baselines.baseline import Array, Baseline

MAX_WORDS = 28
LSTM_HIDDEN_SIZE = 128
DENSE_HIDDEN_SIZE = 512
PAIR_BATCH_SIZE = 2048


class TaggerNetwork(nn.Module):
    """A binary classifier of (text, tag) pairs. `architecture` selects the input of the dense layer.

    1. The mean word vector, concatenated with the tag vector.
    2. The last state of an LSTM over the word vectors, concatenated with the tag vector.
    3. The last state of an LSTM over the word vectors, each concatenated with the tag vector.
    """

    def __init__(self, architecture: int, embedding_size: int) -> None:
        super().__init__()
        self.architecture = architecture
        # The attribute names `lstm` and `head` are stored as array keys.
        if architecture > 1:
            lstm_input_size = embedding_size if architecture == 2 else 2 * embedding_size
            self.lstm = nn.LSTM(lstm_input_size, LSTM_HIDDEN_SIZE, batch_first=True)
        feature_size = {1: 2 * embedding_size, 2: LSTM_HIDDEN_SIZE + embedding_size, 3: LSTM_HIDDEN_SIZE}[architecture]
        # Without a hidden layer, the tags would have the same ranking for every text.
        self.head = nn.Sequential(
            nn.Linear(feature_size, DENSE_HIDDEN_SIZE), nn.ReLU(), nn.Linear(DENSE_HIDDEN_SIZE, 1)
        )

    def forward(self, word_vectors: Tensor, lengths: Tensor, tag_vectors: Tensor) -> Tensor:
        """Return [texts, tags] logits.

        `word_vectors` is [texts, words, embedding_size] and zero-padded, `lengths` is [texts], and `tag_vectors` is
        [texts, tags, embedding_size].
        """
        tag_count = tag_vectors.shape[1]
        if self.architecture == 3:
            repeated_tags = tag_vectors.flatten(0, 1)[:, None].expand(-1, word_vectors.shape[1], -1)
            sequences = torch.cat([word_vectors.repeat_interleave(tag_count, 0), repeated_tags], -1)
            last_states = self._compute_last_states(sequences, lengths.repeat_interleave(tag_count))
            features = last_states.unflatten(0, (-1, tag_count))
        else:
            if self.architecture == 1:
                text_vectors = _standardize_vectors(word_vectors.sum(1))
            else:
                text_vectors = self._compute_last_states(word_vectors, lengths)
            features = torch.cat([text_vectors[:, None].expand(-1, tag_count, -1), tag_vectors], -1)
        logits: Tensor = self.head(features).squeeze(-1)
        return logits

    def _compute_last_states(self, sequences: Tensor, lengths: Tensor) -> Tensor:
        states: Tensor = self.lstm(sequences)[0]
        return states[torch.arange(len(lengths)), (lengths - 1).clamp(min=0)]


@dataclass(frozen=True)
class CategoryTree:
    """A compiled taxonomy: the tags of all labels, and the label index of each tag."""

    tag_vectors: Tensor
    label_indices: Tensor

    @property
    def nbytes(self) -> int:
        return self.tag_vectors.nbytes + self.label_indices.nbytes


class TaggerBaseline(Baseline):
    kind = "tagger"

    @cached_property
    def network(self) -> TaggerNetwork:
        network = TaggerNetwork(self.settings["architecture"], self.arrays["vectors"].shape[1])
        if state_dict := {name: torch.tensor(array) for name, array in self.arrays.items() if name != "vectors"}:
            network.load_state_dict(state_dict)
        return network

    def compile(self, taxonomy: Taxonomy) -> CategoryTree:
        """Embed the tags of each label in `taxonomy`: its keywords, or its name if it has no keywords."""
        tags_by_label = [label.keywords or (label.name,) for label in build_label_texts(taxonomy, self.is_word)]
        label_indices = [label_index for label_index, tags in enumerate(tags_by_label) for _ in tags]
        return CategoryTree(
            self.embed_tags([tag for tags in tags_by_label for tag in tags]), torch.tensor(label_indices)
        )

    @torch.inference_mode()
    def compute_scores(self, texts: Sequence[TokenIds], labels: CategoryTree) -> Array:
        """Score each label as the mean of its tags' scores, which is the paper's category-tree rule."""
        word_vectors, lengths = self.embed_words(texts)
        tag_batches = labels.tag_vectors.split(max(1, PAIR_BATCH_SIZE // len(texts)))
        logits = [self.network(word_vectors, lengths, batch.expand(len(texts), -1, -1)) for batch in tag_batches]
        tag_scores, tag_counts = torch.cat(logits, 1).sigmoid(), labels.label_indices.bincount()
        score_sums = torch.zeros(len(texts), len(tag_counts)).index_add(1, labels.label_indices, tag_scores)
        return (score_sums / tag_counts).numpy()

    def tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        tokenized_texts = super().tokenize_texts(texts)
        for text in tokenized_texts:
            text.truncated |= len(text.windows[0]) > MAX_WORDS
        return tokenized_texts

    def estimate_cost(self, token_count: int, label_count: int) -> float:
        return (8 + label_count) / PAIR_BATCH_SIZE

    def embed_words(self, texts: Sequence[TokenIds]) -> tuple[Tensor, Tensor]:
        """Return the zero-padded word vectors and the lengths of `texts`, each truncated to `MAX_WORDS`."""
        lengths = [min(len(ids), MAX_WORDS) for ids in texts]
        max_length = max(1, *lengths)
        padded_ids = [
            ids[:max_length] + [0] * (max_length - length) for ids, length in zip(texts, lengths, strict=True)
        ]
        word_mask = torch.arange(max_length) < torch.tensor(lengths)[:, None]
        word_vectors = _standardize_vectors(torch.from_numpy(self.arrays["vectors"][padded_ids]))
        return word_vectors * word_mask[..., None], torch.tensor(lengths)

    def embed_tags(self, tags: Sequence[str]) -> Tensor:
        word_counts = self.count_words([self.encode_text(tag) for tag in tags])
        return _standardize_vectors(torch.from_numpy(word_counts @ self.arrays["vectors"]))


def _standardize_vectors(vectors: Tensor) -> Tensor:
    """Layer-normalize `vectors`, so that one learning rate works for vector files whose scales differ 100-fold."""
    return layer_norm(vectors, vectors.shape[-1:])
