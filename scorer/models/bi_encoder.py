"""The bi-encoder (te-wiki-fast): each text is encoded once, and one matrix multiplication scores all labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.batching import TokenIds, group_by_token_budget, reduce_segments
from topicstream.scorer.confidence.calibrator import Calibrator
from topicstream.scorer.label_text import LabelText, build_label_texts
from topicstream.scorer.models.exclusions import ExclusionBound
from topicstream.scorer.models.head import Head, apply_margin, build_specificity_features
from topicstream.scorer.models.lexical_overlap import LexicalMatcher
from topicstream.scorer.models.phrase_cache import PhraseCache
from topicstream.scorer.tokenization import MAX_WINDOW_TOKENS, TokenizedText, WindowTokenizer
from topicstream.scorer.tuning.tuned_weights import load_tuned_weights

MICRO_BATCH_TOKEN_BUDGETS = {"cpu": 8192, "cuda": 131_072}
# A single window determines a score only if its cosine similarity exceeds that of the whole text by this margin.
WINDOW_MARGIN = 0.04

# The weights of the components of a label embedding. All keywords form one component, as do all examples.
NAME_WEIGHT = 1.0
PARENT_WEIGHT = 0.15
AMBIGUOUS_NAME_PARENT_WEIGHT = 0.35
DESCRIPTION_WEIGHT = 0.7
KEYWORDS_WEIGHT = 1.0
EXAMPLES_WEIGHT = 1.0

# The slope is per unit of cosine similarity. `apply_margin` at least triples the negative bounds.
EXCLUSION_BOUND = ExclusionBound(equal_match_logit=-2, slope=120, min_logit=-3)
# Subtracted from the cosine similarity to an excluded example, which also measures shared style and wording.
EXCLUDED_EXAMPLE_OFFSET = 0.05
_EXCLUSION_BATCH_SIZE = 4096  # bounds the memory that is used per text

EncodeFunction = Callable[[Sequence[TokenIds]], Tensor]


@dataclass(frozen=True)
class CompiledExclusions:
    """A linear layer with one row per entry of `label_indices`, followed by one row per exclusion.

    The label rows omit the tuned weights, which would raise a label's logit above those of its exclusions.
    """

    weights: Tensor
    biases: Tensor
    lexical_matcher: LexicalMatcher
    label_indices: Tensor
    label_rows: Tensor  # [exclusion_count]: the row of each exclusion's label

    @property
    def nbytes(self) -> int:
        tensors = self.weights, self.biases, self.label_indices, self.label_rows
        return sum(tensor.nbytes for tensor in tensors) + self.lexical_matcher.nbytes


@dataclass(frozen=True)
class CompiledLabels:
    weights: Tensor  # [label_count, hidden_size]
    biases: Tensor  # [label_count]
    margins: Tensor  # [label_count], for `apply_margin`
    lexical_matcher: LexicalMatcher
    label_embeddings: Tensor  # [label_count, hidden_size], centered and in half precision
    exclusions: tuple[CompiledExclusions, ...] = ()

    @property
    def nbytes(self) -> int:
        tensors = self.weights, self.biases, self.margins, self.label_embeddings
        exclusion_bytes = sum(exclusions.nbytes for exclusions in self.exclusions)
        return sum(tensor.nbytes for tensor in tensors) + self.lexical_matcher.nbytes + exclusion_bytes


@dataclass
class BiEncoderModel:
    name: str
    device: torch.device
    tokenizer: WindowTokenizer
    encode: EncodeFunction
    head: Head
    label_prefix: str = ""
    calibrator: Calibrator | None = None
    languages: frozenset[str] | None = None
    phrase_cache: PhraseCache = field(default_factory=PhraseCache, init=False)

    def compile(self, taxonomy: Taxonomy) -> CompiledLabels:
        """Combine the label embeddings, the head and the tuned weights of `taxonomy` into one linear layer."""
        head = self.head
        labels = build_label_texts(taxonomy, self.tokenizer.is_word)
        phrases = [phrase for label in labels for phrase in (label.name, *label.keywords)]
        phrase_ids = self.tokenizer.encode_texts(phrases)
        label_ranges = pairwise(accumulate((1 + len(label.keywords) for label in labels), initial=0))
        phrase_ids_by_label = [phrase_ids[start:end] for start, end in label_ranges]
        name_token_counts = [len(label_phrase_ids[0]) for label_phrase_ids in phrase_ids_by_label]
        embeddings = self.encode_labels(labels)
        specificity = build_specificity_features(embeddings, name_token_counts) @ head.specificity_coefficients
        weights, biases = load_tuned_weights(taxonomy, labels, self.name, embeddings.shape[1])
        weights += head.slope * (embeddings - head.mean_label_embedding)
        biases -= head.slope * head.threshold
        margins = head.slope * head.specificity_weight * specificity.clamp(min=0)
        weights, biases, margins = (tensor.to(self.device) for tensor in (weights, biases, margins))
        lexical_matcher = LexicalMatcher(phrase_ids_by_label, head, self.device)
        centered_embeddings = F.normalize(embeddings - head.mean_label_embedding).to(self.device, torch.float16)
        indices = [index for index, label in enumerate(labels) if label.exclusion_count]
        batches = group_by_token_budget([labels[index].exclusion_count for index in indices], _EXCLUSION_BATCH_SIZE)
        exclusions = tuple(
            self._compile_exclusions([indices[row] for row in batch], labels, embeddings, phrase_ids_by_label)
            for batch in batches
        )
        return CompiledLabels(weights, biases, margins, lexical_matcher, centered_embeddings, exclusions)

    def encode_labels(self, labels: Sequence[LabelText]) -> Tensor:
        """Return the L2-normalised, weighted sum of each label's component embeddings, on the CPU."""
        index_by_phrase: dict[str, int] = {}
        phrase_indices: list[int] = []
        component_weights: list[float] = []
        component_offsets, label_offsets = [], []
        for label in labels:
            label_offsets.append(len(component_weights))
            for weight, phrases in self._build_label_components(label):
                component_offsets.append(len(phrase_indices))
                component_weights.append(weight)
                phrase_indices += [index_by_phrase.setdefault(phrase, len(index_by_phrase)) for phrase in phrases]
        phrase_embeddings = self.phrase_cache.get_embeddings(list(index_by_phrase), self._encode_phrases)
        component_sums = F.embedding_bag(
            torch.tensor(phrase_indices), phrase_embeddings, torch.tensor(component_offsets), mode="sum"
        )
        components = F.normalize(component_sums) * torch.tensor(component_weights)[:, None]
        label_sums = F.embedding_bag(torch.arange(len(components)), components, torch.tensor(label_offsets), mode="sum")
        return F.normalize(label_sums)

    def tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        return self.tokenizer.tokenize_texts(texts)

    def score(self, groups: Sequence[tuple[Sequence[TokenizedText], CompiledLabels]]) -> list[Tensor]:
        window_embeddings = self.encode_windows([text for texts, _ in groups for text in texts])
        window_counts = [sum(len(text.windows) for text in texts) for texts, _ in groups]
        return [
            apply_margin(self.compute_logits(group_embeddings, texts, labels)[1], labels.margins).sigmoid_()
            for group_embeddings, (texts, labels) in zip(window_embeddings.split(window_counts), groups, strict=True)
        ]

    def encode_windows(self, texts: Sequence[TokenizedText]) -> Tensor:
        """Return one embedding per window of `texts`, in order."""
        return self.encode([self.tokenizer.add_special_tokens(window) for text in texts for window in text.windows])

    def compute_logits(
        self, window_embeddings: Tensor, texts: Sequence[TokenizedText], labels: CompiledLabels
    ) -> tuple[Tensor, Tensor]:
        """Return one embedding per text, and the [text_count, label_count] logits before `apply_margin`.

        `window_embeddings` is the output of `encode_windows(texts)`.
        """
        slope, window_counts = float(self.head.slope), [len(text.windows) for text in texts]
        text_embeddings = window_embeddings
        if has_long_texts := len(window_embeddings) > len(texts):
            text_embeddings = F.normalize(reduce_segments(window_embeddings, window_counts, "mean"))

        def apply_layer(layer: CompiledLabels | CompiledExclusions) -> Tensor:
            logits = F.linear(window_embeddings, layer.weights, layer.biases)
            if has_long_texts:
                max_window_logits = reduce_segments(logits, window_counts, "max") - slope * WINDOW_MARGIN
                logits = torch.maximum(F.linear(text_embeddings, layer.weights, layer.biases), max_window_logits)
            overlap = layer.lexical_matcher.compute_overlap(texts)
            return logits.add_(overlap, alpha=float(self.head.slope * self.head.lexical_weight))

        logits = apply_layer(labels)
        for exclusions in labels.exclusions:
            rows, label_indices = exclusions.label_rows, exclusions.label_indices
            label_logits, exclusion_logits = apply_layer(exclusions).split([len(label_indices), len(rows)], 1)
            bounds = EXCLUSION_BOUND.compute_bounds((label_logits[:, rows] - exclusion_logits) / slope)
            logits.scatter_reduce_(1, label_indices[rows].expand_as(bounds), bounds, "amin")
        return text_embeddings, logits

    def estimate_cost(self, token_count: int, label_count: int) -> float:
        return (token_count + label_count / 500) / MICRO_BATCH_TOKEN_BUDGETS[self.device.type]

    def _compile_exclusions(
        self,
        label_indices: list[int],
        labels: Sequence[LabelText],
        label_embeddings: Tensor,
        phrase_ids_by_label: Sequence[Sequence[TokenIds]],
    ) -> CompiledExclusions:
        """Compile the exclusions of the labels at `label_indices`. An excluded phrase is scored like a label's name."""
        head, selected = self.head, [labels[index] for index in label_indices]
        phrases = [phrase for label in selected for phrase in label.excluded_phrases]
        examples = [example for label in selected for example in label.excluded_examples]
        label_rows = [row for row, label in enumerate(selected) for _ in label.excluded_phrases]
        label_rows += [row for row, label in enumerate(selected) for _ in label.excluded_examples]
        inputs = [self.label_prefix + phrase for phrase in phrases] + examples
        exclusion_embeddings = self.phrase_cache.get_embeddings(inputs, self._encode_phrases)
        embeddings = torch.cat([label_embeddings[label_indices], exclusion_embeddings])
        offsets = torch.tensor([0.0] * (len(selected) + len(phrases)) + [EXCLUDED_EXAMPLE_OFFSET] * len(examples))
        phrase_ids_by_row: list[Sequence[TokenIds]] = [phrase_ids_by_label[index] for index in label_indices]
        phrase_ids_by_row += [[token_ids] for token_ids in self.tokenizer.encode_texts(phrases)]
        phrase_ids_by_row += [[]] * len(examples)
        return CompiledExclusions(
            (head.slope * (embeddings - head.mean_label_embedding)).to(self.device),
            (-head.slope * offsets).to(self.device),
            LexicalMatcher(phrase_ids_by_row, head, self.device),
            torch.tensor(label_indices, device=self.device),
            torch.tensor(label_rows, device=self.device),
        )

    def _encode_phrases(self, phrases: Sequence[str]) -> Tensor:
        phrase_ids = self.tokenizer.encode_texts(phrases)
        sequences = [self.tokenizer.add_special_tokens(token_ids[:MAX_WINDOW_TOKENS]) for token_ids in phrase_ids]
        return self.head.apply_prototypes(self.encode(sequences).cpu())

    def _build_label_components(self, label: LabelText) -> list[tuple[float, Sequence[str]]]:
        """Return (weight, phrases) for each non-empty field of `label`."""

        def add_prefix(*names: str) -> list[str]:
            return [self.label_prefix + name for name in names]

        parent_weight = AMBIGUOUS_NAME_PARENT_WEIGHT if label.needs_parent_context else PARENT_WEIGHT
        components: list[tuple[float, Sequence[str]]] = [
            (NAME_WEIGHT, add_prefix(label.name)),
            (parent_weight, add_prefix(*label.ancestors[:1])),
            (DESCRIPTION_WEIGHT, [label.description] if label.description else []),
            (KEYWORDS_WEIGHT, add_prefix(*label.keywords)),
            (EXAMPLES_WEIGHT, label.examples),
        ]
        return [(weight, phrases) for weight, phrases in components if phrases]
