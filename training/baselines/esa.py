"""Explicit Semantic Analysis: the cosine similarity of a text and a label, with one dimension per corpus article."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.batching import TokenIds
from topicstream.training.baselines.baseline import STOP_WORDS, WORD_PATTERN, Array, Baseline, CompiledLabels
from topicstream.training.datasets.corpus import Article

MAX_ARTICLES_PER_WORD = 1_000


class EsaBaseline(Baseline):
    kind = "esa"

    def compile(self, taxonomy: Taxonomy) -> CompiledLabels:
        return CompiledLabels(self._compute_concept_vectors(self.encode_labels(taxonomy)))

    def compute_scores(self, texts: Sequence[TokenIds], labels: CompiledLabels) -> Array:
        return np.asarray((self._compute_concept_vectors(texts) @ labels.matrix.T).toarray())

    def _compute_concept_vectors(self, texts: Sequence[TokenIds]) -> sparse.csr_array:
        return normalize(self.count_words(texts) @ self._inverted_index)

    @cached_property
    def _inverted_index(self) -> sparse.csr_array:
        """The [words, articles] matrix of TF-IDF weights."""
        csr_components = self.arrays["weights"], self.arrays["articles"], self.arrays["starts"]
        return sparse.csr_array(csr_components, (len(self.words), self.settings["articles"]))


def index_corpus(articles: Iterable[Article]) -> EsaBaseline:
    """Build an inverted index of `articles` that keeps each word's `MAX_ARTICLES_PER_WORD` highest TF-IDF weights."""
    vectorizer = TfidfVectorizer(
        token_pattern=WORD_PATTERN.pattern, stop_words=list(STOP_WORDS), sublinear_tf=True, dtype=np.float32
    )
    try:
        inverted_index = vectorizer.fit_transform(f"{article.title} {article.text}" for article in articles).T.tocsr()
    except ValueError:
        raise TopicstreamError("The corpus has no words other than stop words.") from None
    for start, end in pairwise(inverted_index.indptr):
        if end - start > MAX_ARTICLES_PER_WORD:
            word_weights = inverted_index.data[start:end]
            word_weights[np.argsort(word_weights)[:-MAX_ARTICLES_PER_WORD]] = 0
    inverted_index.eliminate_zeros()
    # The input text's words are also weighted by IDF. That factor is precomputed here.
    weights = inverted_index.data * np.repeat(vectorizer.idf_, np.diff(inverted_index.indptr))
    arrays = {"weights": weights, "articles": inverted_index.indices, "starts": inverted_index.indptr}
    return EsaBaseline(vectorizer.get_feature_names_out().tolist(), arrays, {"articles": inverted_index.shape[1]})
