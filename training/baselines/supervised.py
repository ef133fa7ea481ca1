"""The supervised upper bound: logistic regression on TF-IDF and mean word vectors, fitted on the target dataset."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from topicstream.schemas.dataset import LabelledDataset
from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.batching import TokenIds
from topicstream.training.baselines.baseline import Array, CompiledLabels
from topicstream.training.baselines.word_vectors import WordVectors


class SupervisedBaseline(WordVectors):
    kind = "supervised"

    def compile(self, taxonomy: Taxonomy) -> CompiledLabels:
        """Map each label of `taxonomy` to its column index in the weight matrix."""
        column_by_id = {label_id: column for column, label_id in enumerate(self.settings["labels"])}
        if unknown_ids := [label.id for label in taxonomy.labels if label.id not in column_by_id]:
            message = f"{self.name} supports only the labels that it was fitted on, not {unknown_ids[0]!r}."
            raise InvalidInputError("invalid_taxonomy", message)
        return CompiledLabels(np.array([column_by_id[label.id] for label in taxonomy.labels]))

    def compute_scores(self, texts: Sequence[TokenIds], labels: CompiledLabels) -> Array:
        logits = self.extract_features(texts) @ self.arrays["weights"] + self.arrays["biases"]
        return np.asarray(special.expit(logits[:, labels.matrix]))

    def extract_features(self, texts: Sequence[TokenIds]) -> sparse.csr_array:
        """Concatenate TF-IDF and mean vectors of `texts`. Words absent from the training rows affect only the mean."""
        training_word_ids, idf = self.arrays["seen"], self.arrays["rarity"]
        tfidf = normalize(self.count_words(texts)[:, training_word_ids].log1p().multiply(idf))
        return sparse.hstack([tfidf, sparse.csr_array(self.embed_texts(texts))], format="csr")


def fit_supervised(dataset: LabelledDataset, vectors: WordVectors) -> SupervisedBaseline:
    """Fit one binary classifier for each label of `dataset`."""
    texts = [text.windows[0] for text in vectors.tokenize_texts(dataset.texts)]
    if not any(texts):
        raise TopicstreamError(f"{dataset.name} has {len(texts):,} training rows, and none has a word in --vectors.")
    training_word_ids, document_frequency = np.unique(vectors.count_words(texts).indices, return_counts=True)
    arrays = vectors.arrays | {"seen": training_word_ids, "rarity": 1 + np.log(len(texts) / document_frequency)}
    model = SupervisedBaseline(vectors.words, arrays, {"labels": [label.id for label in dataset.taxonomy.labels]})
    features = model.extract_features(texts)
    weights = arrays["weights"] = np.zeros((features.shape[1], dataset.gold.shape[1]), np.float32)
    # A label with the same value in every row keeps this bias, which predicts that value.
    biases = arrays["biases"] = np.where(dataset.gold[0], 20, -20).astype(np.float32)
    for column, targets in enumerate(dataset.gold.T):
        if targets.any() and not targets.all():
            classifier = LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=300).fit(features, targets)
            weights[:, column], biases[column] = classifier.coef_[0], classifier.intercept_[0]
    return model
