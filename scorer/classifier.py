"""The scorer's entry point, used by the worker, the CLI, the HTTP API and evaluation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import Result
from topicstream.schemas.taxonomy import Label, Taxonomy
from topicstream.scorer.cache import PreparedTaxonomyCache
from topicstream.scorer.devices import resolve_device
from topicstream.scorer.errors import ScoringError
from topicstream.scorer.model_names import DEFAULT_MODEL
from topicstream.scorer.models.base import Model
from topicstream.scorer.prepared_taxonomy import PreparedTaxonomy
from topicstream.scorer.preprocessing.cleaning import clean_text
from topicstream.scorer.preprocessing.content import has_content
from topicstream.scorer.preprocessing.language import is_readable
from topicstream.scorer.storage.loading import load_model
from topicstream.scorer.tokenization import MAX_TOKENS, TokenizedText

_CLEANED_CHARS_PER_MICRO_BATCH = 2**22  # cleaning reads a whole text, whereas the model reads only its start

Batch = Sequence[tuple[TokenizedText, PreparedTaxonomy]]
TaxonomyLike = Taxonomy | Sequence[Label | str | Mapping[str, Any]]


class ScoredGroup(NamedTuple):
    """The texts of a batch that share one taxonomy."""

    prepared: PreparedTaxonomy
    batch_indices: list[int]
    scores: Tensor  # [len(batch_indices), label_count]
    confidences: Tensor  # [len(batch_indices), label_count]
    selections: Tensor  # the output of `TopicSelector.select_top_k`


class ScoredTexts(NamedTuple):
    results: list[Result]
    scores: NDArray[np.float32]  # [text_count, label_count]
    confidences: NDArray[np.float32]  # [text_count, label_count]


class Classifier:
    """A model loaded on a device. Its methods are blocking and thread-safe."""

    def __init__(self, model: str | Path | Model[Any] = DEFAULT_MODEL, device: str = "auto") -> None:
        self.model = load_model(str(model), resolve_device(device)) if isinstance(model, str | Path) else model
        self.name = self.model.name
        self._cache = PreparedTaxonomyCache()

    def classify(self, texts: Sequence[str], taxonomy: TaxonomyLike) -> list[Result]:
        """Return one result per text, in the order of `texts`. `taxonomy` may be a list of labels."""
        return self.classify_mixed(texts, [_to_taxonomy(taxonomy)] * len(texts))

    def classify_mixed(self, texts: Sequence[str], taxonomies: Sequence[Taxonomy]) -> list[Result]:
        """Classify `texts[i]` against `taxonomies[i]`. Texts share forward passes across taxonomies."""
        outputs = self._process_texts(texts, taxonomies, self._build_results)
        return [result for results in outputs for result in results]

    def scores(self, texts: Sequence[str], taxonomy: TaxonomyLike) -> NDArray[np.float32]:
        """Return the score of every label for every text, with shape [text_count, label_count]."""
        return self.classify_with_scores(texts, taxonomy).scores

    def classify_with_scores(self, texts: Sequence[str], taxonomy: TaxonomyLike) -> ScoredTexts:
        """Return the output of `classify`, and the score and confidence of every label."""
        taxonomy = _to_taxonomy(taxonomy)

        def build_output(batch: Batch, groups: list[ScoredGroup]) -> tuple[list[Result], Tensor]:
            return self._build_results(batch, groups), torch.stack([groups[0].scores, groups[0].confidences]).cpu()

        outputs = self._process_texts(texts, [taxonomy] * len(texts), build_output)
        matrices = torch.cat([torch.empty(2, 0, len(taxonomy.labels)), *(pair for _, pair in outputs)], 1)
        return ScoredTexts([result for results, _ in outputs for result in results], *matrices.numpy())

    def prepare(self, taxonomy: TaxonomyLike) -> PreparedTaxonomy:
        """Compile and cache `taxonomy`, which otherwise happens on its first use."""
        taxonomy = _to_taxonomy(taxonomy)
        if prepared := self._cache.get_entry(taxonomy.version):
            return prepared
        with torch.inference_mode():
            return self._cache.add_entry(taxonomy.version, PreparedTaxonomy(self.model, taxonomy))

    def tokenize_texts(self, texts: Sequence[str], taxonomies: Sequence[Taxonomy]) -> list[TokenizedText]:
        """Clean `texts[i]` if `taxonomies[i]` asks for it, tokenize it, and set its flags."""
        cleaned_texts = [
            clean_text(text) if taxonomy.clean_text else text for text, taxonomy in zip(texts, taxonomies, strict=True)
        ]
        tokenized_texts, languages = self.model.tokenize_texts(cleaned_texts), self.model.languages
        for tokenized, text, taxonomy in zip(tokenized_texts, cleaned_texts, taxonomies, strict=True):
            tokenized.no_content = taxonomy.clean_text and not has_content(text)
            if not text:
                tokenized.unreadable = False
            elif languages and tokenized.is_scorable:
                tokenized.unreadable = not is_readable(text, languages)
        return tokenized_texts

    def is_prepared(self, taxonomy: Taxonomy) -> bool:
        return self._cache.get_entry(taxonomy.version) is not None

    def estimate_cost(self, text: str, taxonomy: Taxonomy) -> float:
        """Estimate the cost of scoring `text` against `taxonomy`, where 1 is a full micro-batch."""
        cleaning_cost = len(text) / _CLEANED_CHARS_PER_MICRO_BATCH * taxonomy.clean_text
        return cleaning_cost + self.model.estimate_cost(min(len(text) // 4 + 4, MAX_TOKENS), len(taxonomy.labels))

    def warm_up(self) -> None:
        """Classify two sample texts, so that lazy initialisation does not delay the first real batch."""
        self.classify(["Rain is on its way.", "Mañana va a llover."], Taxonomy(labels=["Weather", "Sports"]))

    @torch.inference_mode()
    def _process_texts[T](
        self,
        texts: Sequence[str],
        taxonomies: Sequence[Taxonomy],
        build_output: Callable[[Batch, list[ScoredGroup]], T],
    ) -> list[T]:
        """Score `texts` in micro-batches, and return the value of `build_output` for each batch."""

        def process_batch(batch: Batch) -> T:
            return build_output(batch, self._score_batch(batch))

        batches = self._tokenize_batches(texts, taxonomies)
        return [output for batch in batches for output in _score_with_bisection(process_batch, batch)]

    def _tokenize_batches(self, texts: Sequence[str], taxonomies: Sequence[Taxonomy]) -> Iterator[Batch]:
        """Yield tokenized micro-batches. A background thread tokenizes the next batch while the caller scores one."""
        batch_slices = self._split_into_batches(texts, taxonomies)

        def tokenize_batch(batch_slice: slice) -> Batch:
            batch_taxonomies = taxonomies[batch_slice]
            taxonomies_by_id = {id(taxonomy): taxonomy for taxonomy in batch_taxonomies}
            prepared_by_id = {object_id: self.prepare(taxonomy) for object_id, taxonomy in taxonomies_by_id.items()}
            prepared_taxonomies = [prepared_by_id[id(taxonomy)] for taxonomy in batch_taxonomies]
            tokenized_texts = self.tokenize_texts(texts[batch_slice], batch_taxonomies)
            return list(zip(tokenized_texts, prepared_taxonomies, strict=True))

        if not batch_slices:
            return
        batch = tokenize_batch(batch_slices[0])
        with ThreadPoolExecutor(1, "tokenizer") as executor:
            for batch_slice in batch_slices[1:]:
                future = executor.submit(tokenize_batch, batch_slice)
                yield batch
                batch = future.result()
        yield batch

    def _split_into_batches(self, texts: Sequence[str], taxonomies: Sequence[Taxonomy]) -> list[slice]:
        """Validate `texts`, and return consecutive slices that each end when their total cost reaches 1."""
        if isinstance(texts, str):
            raise InvalidInputError("invalid_event", "texts must be a list of strings, not a single string.")
        batch_slices, start, batch_cost = [], 0, 0.0
        for index, (text, taxonomy) in enumerate(zip(texts, taxonomies, strict=True)):
            if not isinstance(text, str) or not text or text.isspace():
                raise InvalidInputError("empty_text", f"texts[{index}] is empty or is not a string.")
            batch_cost += self.estimate_cost(text, taxonomy)
            if batch_cost >= 1 or index == len(texts) - 1:
                batch_slices.append(slice(start, index + 1))
                start, batch_cost = index + 1, 0.0
        return batch_slices

    def _score_batch(self, batch: Batch) -> list[ScoredGroup]:
        """Group `batch` by taxonomy and score it in one model call. A flagged text scores 0 and gets no topic."""
        indices_by_taxonomy: dict[int, list[int]] = {}
        for index, (_, prepared) in enumerate(batch):
            indices_by_taxonomy.setdefault(id(prepared), []).append(index)
        groups = [
            (batch[indices[0]][1], indices, [batch[index][0] for index in indices])
            for indices in indices_by_taxonomy.values()
        ]
        group_scores = self.model.score([(texts, prepared.compiled) for prepared, _, texts in groups])
        if torch.stack([scores.sum() for scores in group_scores]).isnan().any():
            raise FloatingPointError(f"The model {self.name} returned a NaN score.")
        scored_groups = []
        for (prepared, indices, texts), scores in zip(groups, group_scores, strict=True):
            confidences, selections = prepared.select_topics(scores, [text.count_tokens() for text in texts])
            if rows := [row for row, text in enumerate(texts) if not text.is_scorable]:
                scores[rows], confidences[rows], selections[rows] = 0, 0, -1
            scored_groups.append(ScoredGroup(prepared, indices, scores, confidences, selections))
        return scored_groups

    def _build_results(self, batch: Batch, groups: list[ScoredGroup]) -> list[Result]:
        """Copy the selections of all `groups` to the host at once, and return the results in the order of `batch`."""
        selections = torch.cat([group.selections.flatten(0, 1) for group in groups]).tolist()
        results = {}
        start = 0
        for group in groups:
            selector = group.prepared.selector
            for index in group.batch_indices:
                topics = selector.decode_topics(selections[start : start + selector.top_k])
                results[index] = Result(topics, selector.taxonomy_version, self.name, batch[index][0].get_flags())
                start += selector.top_k
        return [results[index] for index in range(len(batch))]


def _to_taxonomy(taxonomy: TaxonomyLike) -> Taxonomy:
    return taxonomy if isinstance(taxonomy, Taxonomy) else Taxonomy(labels=taxonomy)


def _score_with_bisection[T](process_batch: Callable[[Batch], T], batch: Batch) -> list[T]:
    """Call `process_batch` on `batch`, and retry each half recursively after an out-of-memory error or a NaN score."""
    try:
        return [process_batch(batch)]
    except (torch.OutOfMemoryError, MemoryError, FloatingPointError) as error:
        if len(batch) == 1:
            raise ScoringError(f"The model failed on a single text ({type(error).__name__}).") from error
    # Retry outside the except block, because its traceback references the tensors of the failed attempt.
    middle = len(batch) // 2
    return _score_with_bisection(process_batch, batch[:middle]) + _score_with_bisection(process_batch, batch[middle:])
