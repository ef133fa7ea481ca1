"""The cross-encoder (TE-Wiki and other entailment models): one forward pass per (text, label) pair."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.batching import TokenIds, reduce_segments
from topicstream.scorer.confidence.calibrator import Calibrator
from topicstream.scorer.label_text import LabelText, build_label_texts
from topicstream.scorer.models.exclusions import ExclusionBound
from topicstream.scorer.tokenization import TokenizedText, WindowTokenizer

MAX_HYPOTHESIS_TOKENS = 320  # the longest valid label name and one window both fit in BERT's 512 positions
MAX_DETAIL_TOKENS = 48  # for each of a label's description, keywords and examples
MICRO_BATCH_TOKEN_BUDGETS = {"cpu": 4096, "cuda": 262_144}
EXCLUSION_BOUND = ExclusionBound(equal_match_logit=-5, slope=30, min_logit=-6)
# Subtracted from the logit of an excluded example, which also measures shared style and wording.
EXCLUDED_EXAMPLE_OFFSET = 1.0
_TRIGRAM_BUCKET_COUNT = 256
_PAIR_BATCH_SIZE = 8192  # bounds the memory used by one long text with thousands of labels

# The output order of CogComp/ZeroShotWiki, and of every model directory of kind "pair".
ENTAILMENT_INDEX, NOT_ENTAILMENT_INDEX = 0, 1

# Maps (sequences, second_segment_starts) to logits of shape [sequence_count, class_count].
PairRunner = Callable[[Sequence[TokenIds], Sequence[int]], Tensor]
# Maps the same arguments to the log-odds of entailment, of shape [sequence_count].
EntailmentFunction = Callable[[Sequence[TokenIds], Sequence[int]], Tensor]


def build_entailment_function(
    runner: PairRunner, entailment_index: int, contradiction_index: int
) -> EntailmentFunction:
    """Wrap `runner` so that it returns the logit at `entailment_index` minus the logit at `contradiction_index`."""

    def compute_log_odds(sequences: Sequence[TokenIds], second_segment_starts: Sequence[int]) -> Tensor:
        logits = runner(sequences, second_segment_starts)
        return logits[:, entailment_index] - logits[:, contradiction_index]

    return compute_log_odds


class Exclusion(NamedTuple):
    hypothesis: TokenIds
    logit_offset: float


@dataclass(frozen=True)
class TokenizedHypotheses:
    by_label: list[list[TokenIds]]  # one or more hypotheses per label, whose log-odds are averaged
    label_embeddings: Tensor
    exclusions_by_label: dict[int, list[Exclusion]]

    @property
    def nbytes(self) -> int:
        hypotheses = [hypothesis for hypotheses in self.by_label for hypothesis in hypotheses]
        hypotheses += [hypothesis for exclusions in self.exclusions_by_label.values() for hypothesis, _ in exclusions]
        return sum(200 + 40 * len(hypothesis) for hypothesis in hypotheses) + self.label_embeddings.nbytes


class CrossEncoderModel:
    def __init__(
        self,
        name: str,
        device: torch.device,
        tokenizer: WindowTokenizer,
        compute_log_odds: EntailmentFunction,
        hypothesis_template: str = "{}",
    ) -> None:
        self.name = name
        self.device = device
        self.tokenizer = tokenizer
        self.calibrator: Calibrator | None = None
        self.languages: frozenset[str] | None = None
        self._compute_log_odds = compute_log_odds
        self._hypothesis_template = hypothesis_template

    def compile(self, taxonomy: Taxonomy) -> TokenizedHypotheses:
        labels = build_label_texts(taxonomy, self.tokenizer.is_word)
        embeddings = _hash_trigrams([label.name for label in labels]).to(self.device, torch.float16)
        exclusions = {
            index: self._build_exclusions(label) for index, label in enumerate(labels) if label.exclusion_count
        }
        return TokenizedHypotheses([self._build_hypotheses(label) for label in labels], embeddings, exclusions)

    def tokenize_texts(self, texts: Sequence[str]) -> list[TokenizedText]:
        return self.tokenizer.tokenize_texts(texts)

    def score(self, groups: Sequence[tuple[Sequence[TokenizedText], TokenizedHypotheses]]) -> list[Tensor]:
        pairs = [(text, hypotheses) for texts, compiled in groups for text in texts for hypotheses in compiled.by_label]
        pair_counts = [len(texts) * len(compiled.by_label) for texts, compiled in groups]
        return [
            self._apply_exclusions(logits.view(len(texts), -1), texts, compiled).sigmoid()
            for logits, (texts, compiled) in zip(self.compute_logits(pairs).split(pair_counts), groups, strict=True)
        ]

    def compute_logits(self, pairs: Sequence[tuple[TokenizedText, list[TokenIds]]]) -> Tensor:
        """Return one logit per (text, hypotheses) in `pairs`: the maximum over windows of the mean over hypotheses."""
        inputs = (
            self.tokenizer.build_pair_input(window, hypothesis)
            for text, hypotheses in pairs
            for window in text.windows
            for hypothesis in hypotheses
        )
        logits = torch.cat(
            [self._compute_log_odds(*zip(*batch, strict=True)) for batch in batched(inputs, _PAIR_BATCH_SIZE)]
        )
        hypothesis_counts = [len(hypotheses) for text, hypotheses in pairs for _ in text.windows]
        window_logits = reduce_segments(logits, hypothesis_counts, "mean")
        return reduce_segments(window_logits, [len(text.windows) for text, _ in pairs], "max")

    def estimate_cost(self, token_count: int, label_count: int) -> float:
        return (token_count + 4) * label_count / MICRO_BATCH_TOKEN_BUDGETS[self.device.type]

    def _apply_exclusions(
        self, logits: Tensor, texts: Sequence[TokenizedText], compiled: TokenizedHypotheses
    ) -> Tensor:
        """Bound the [text_count, label_count] `logits`. Exclusions are scored only where they can lower a logit."""
        if not compiled.exclusions_by_label:
            return logits
        candidates = (
            (text_index, label_index, exclusion)
            for text_index, label_index in (logits > EXCLUSION_BOUND.min_logit).nonzero().tolist()
            for exclusion in compiled.exclusions_by_label.get(label_index, ())
        )
        label_logits, bounded_logits = logits.flatten(), logits.flatten().clone()
        for batch in batched(candidates, _PAIR_BATCH_SIZE):
            flat_indices = [text_index * logits.shape[1] + label_index for text_index, label_index, _ in batch]
            indices = torch.tensor(flat_indices, device=logits.device)
            pairs = [(texts[text_index], [exclusion.hypothesis]) for text_index, _, exclusion in batch]
            offsets = logits.new_tensor([exclusion.logit_offset for _, _, exclusion in batch])
            bounds = EXCLUSION_BOUND.compute_bounds(label_logits[indices] - self.compute_logits(pairs) + offsets)
            bounded_logits.scatter_reduce_(0, indices, bounds, "amin")
        return bounded_logits.view_as(logits)

    def _build_exclusions(self, label: LabelText) -> list[Exclusion]:
        phrases = [*label.excluded_phrases, *label.excluded_examples]
        hypotheses = [self._hypothesis_template.format(phrase[: 12 * MAX_DETAIL_TOKENS]) for phrase in phrases]
        offsets = [0.0] * len(label.excluded_phrases) + [EXCLUDED_EXAMPLE_OFFSET] * len(label.excluded_examples)
        return [
            Exclusion(token_ids[:MAX_DETAIL_TOKENS], offset)
            for token_ids, offset in zip(self.tokenizer.encode_texts(hypotheses), offsets, strict=True)
        ]

    def _build_hypotheses(self, label: LabelText) -> list[TokenIds]:
        """Return one hypothesis for the name of `label`, and one each for its description, keywords and examples."""
        name = f"{label.name} ({label.ancestors[0]})" if label.needs_parent_context else label.name
        details = [label.description, ", ".join(label.keywords), " ".join(label.examples)]
        phrases = [name, *(f"{label.name}: {detail[: 12 * MAX_DETAIL_TOKENS]}" for detail in details if detail)]
        hypotheses = [self._hypothesis_template.format(phrase) for phrase in phrases]
        name_ids, *detail_ids = self.tokenizer.encode_texts(hypotheses)
        max_length = min(len(name_ids) + MAX_DETAIL_TOKENS, MAX_HYPOTHESIS_TOKENS)
        return [name_ids[:MAX_HYPOTHESIS_TOKENS], *(token_ids[:max_length] for token_ids in detail_ids)]


def _hash_trigrams(names: Sequence[str]) -> Tensor:
    """Embed `names` by their hashed character trigrams, because a cross-encoder has no label embeddings of its own."""
    counts = [[0.0] * _TRIGRAM_BUCKET_COUNT for _ in names]
    for row, name in zip(counts, names, strict=True):
        for start in range(len(name)):
            row[zlib.crc32(f" {name} "[start : start + 3].encode()) % _TRIGRAM_BUCKET_COUNT] += 1
    return F.normalize(torch.tensor(counts))
