"""Label prototypes: for each frequent training label, the direction that separates its texts from all others."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from topicstream.scorer.label_text import LabelText
from topicstream.scorer.models.bi_encoder import BiEncoderModel
from topicstream.training.datasets.corpus import Article
from topicstream.training.datasets.thesaurus import Thesaurus

MAX_PROTOTYPES = 5000
MIN_TEXTS_PER_LABEL = 5
PROTOTYPE_WEIGHT = 0.7  # the label's own unit vector has weight 1
SHRINKAGE_COUNT = 10  # a label with this many texts gets half of `PROTOTYPE_WEIGHT`
_MAX_TEXT_TOKENS = 48


def fit_label_prototypes(
    model: BiEncoderModel, articles: Sequence[Article], thesaurus: Thesaurus
) -> tuple[Tensor, Tensor]:
    """Return the embeddings and the directions of the most frequent labels in `articles`, each as [labels, width]."""
    indices_by_name: dict[str, list[int]] = {}
    for index, article in enumerate(articles):
        for name in thesaurus.get_related_names(thesaurus.extract_topics(article)):
            indices_by_name.setdefault(name, []).append(index)
    frequent_names = sorted(indices_by_name, key=lambda name: (-len(indices_by_name[name]), name))[:MAX_PROTOTYPES]
    names = [name for name in frequent_names if len(indices_by_name[name]) >= MIN_TEXTS_PER_LABEL]
    if not names:
        return model.head.prototype_embeddings, model.head.prototype_directions

    text_ids = model.tokenizer.encode_texts([article.text for article in articles])
    embeddings = model.encode([model.tokenizer.add_special_tokens(ids[:_MAX_TEXT_TOKENS]) for ids in text_ids]).cpu()
    mean = embeddings.mean(0)
    centered = embeddings - mean
    # Linear discriminant analysis, with the covariance shrunk half-way to the identity.
    covariance = centered.T @ centered
    covariance = covariance / covariance.diag().mean().clamp(min=1e-9) + torch.eye(len(mean))
    class_sums = torch.stack([centered[indices_by_name[name]].sum(0) for name in names])
    directions = torch.linalg.solve(covariance, class_sums.T).T
    # Remove the component along `mean`, which would raise a label's score equally for every text.
    directions -= torch.outer(directions @ mean, mean) / (mean @ mean)
    text_counts = torch.tensor([len(indices_by_name[name]) for name in names])[:, None]
    directions = F.normalize(directions) * PROTOTYPE_WEIGHT * text_counts / (text_counts + SHRINKAGE_COUNT)
    return model.encode_labels([LabelText(name) for name in names]).half(), directions.half()
