"""The head that is fitted for a third-party sentence encoder."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from topicstream import Classifier, Taxonomy, TopicstreamError
from topicstream.scorer.label_text import normalize_label_name
from topicstream.scorer.models.head import MARGIN_SLOPE
from topicstream.scorer.models.headless import (
    REFERENCE_STATISTICS,
    HeadlessEncoderModel,
    compute_negative_statistics,
    fit_headless_encoder,
    read_probe,
)
from topicstream.scorer.tuning.tune import tune_taxonomy

PROBE_LABELS, PROBE_TEXTS = read_probe()
PROBE_TAXONOMY = Taxonomy(labels=[{"id": str(index), "name": name} for index, name in enumerate(PROBE_LABELS)])
MINILM_MODEL_ID = "sentence-transformers/all-MiniLM-L6-v2"
LABELS = ["Sports", "Finance", "Weather", "Health"]
LABEL_BY_TEXT = {
    "The striker scored twice and her team won the football championship.": "Sports",
    "The central bank raised interest rates, and bond markets fell.": "Finance",
    "Heavy rain and strong winds are forecast for the weekend.": "Weather",
    "Doctors say that exercise and a good diet lower the risk of heart disease.": "Health",
}
OFF_TOPIC_TEXTS = [
    "How do I declare a pointer to a function in C?",
    "The novel is narrated by the duke's youngest daughter.",
    "Fold the egg whites into the batter and bake for twenty minutes.",
    "My printer shows a paper jam although the tray is empty.",
    "The cathedral was built in the Gothic style.",
    "Which chord comes after the chorus?",
    "The sofa is also available in green velvet.",
    "A prime number has exactly two divisors.",
]


@pytest.fixture(scope="module")
def create_encoder(tiny_model):
    """Return a function that builds a model whose embeddings are a pair's random vector, noise and a constant."""
    model = Classifier(tiny_model, "cpu").model
    tokenizer = model.tokenizer
    phrases = [normalize_label_name(label, tokenizer.is_word) for label in PROBE_LABELS] + PROBE_TEXTS
    rows = {tuple(tokenizer.add_special_tokens(ids)): row for row, ids in enumerate(tokenizer.encode_texts(phrases))}

    def create_model(noise_scale, constant=0.0):
        generator = torch.Generator().manual_seed(0)
        vectors = torch.randn(len(PROBE_LABELS), 32, generator=generator).repeat(2, 1)
        embeddings = F.normalize(vectors + noise_scale * torch.randn(vectors.shape, generator=generator) + constant)
        return replace(model, encode=lambda sequences: embeddings[[rows[tuple(ids)] for ids in sequences]])

    return create_model


def compute_probe_logits(model):
    """Return the [text_count, label_count] logits of `model` for the probe, before `apply_margin`."""
    compiled, texts = model.compile(PROBE_TAXONOMY), model.tokenize_texts(PROBE_TEXTS)
    logits = model.score([(texts, compiled)])[0].logit()
    return torch.maximum(logits, logits / MARGIN_SLOPE + compiled.margins)


@pytest.mark.parametrize("constant", [0, 0.3, 3, 10])
def test_fit_headless_encoder_any_cosine_range_matches_reference_logits(create_encoder, constant):
    logits = compute_probe_logits(fit_headless_encoder(create_encoder(0.5, constant)))
    assert compute_negative_statistics(logits) == pytest.approx(REFERENCE_STATISTICS, abs=0.01)
    assert (logits.argmax(1) == torch.arange(len(logits))).float().mean() > 0.95


@pytest.mark.parametrize(("constant", "is_same_name"), [(0, True), (3, False)])
def test_fit_headless_encoder_renames_only_if_embeddings_change(create_encoder, constant, is_same_name):
    model = create_encoder(0.5, constant)
    fitted_model, texts = fit_headless_encoder(model), model.tokenize_texts(PROBE_TEXTS)
    assert fitted_model.encode_windows(texts).equal(model.encode_windows(texts)) is is_same_name
    assert (fitted_model.name == model.name) is is_same_name
    assert fitted_model.name == fit_headless_encoder(model).name


@pytest.mark.parametrize(
    ("noise_scale", "constant", "auc_pattern"), [(100, 0, r"0\.[45]\d"), (2.3, 3, r"0\.6\d"), (0, torch.nan, r"0\.00")]
)
def test_fit_headless_encoder_poor_ranking_raises_with_auc(create_encoder, noise_scale, constant, auc_pattern):
    with pytest.raises(TopicstreamError, match=rf"AUC on 200 .* is {auc_pattern}\. Chance is 0\.50"):
        fit_headless_encoder(create_encoder(noise_scale, constant))


def test_fit_headless_encoder_taxonomy_tuned_with_default_head_keeps_ranking(create_encoder):
    model = create_encoder(1)
    texts, taxonomy = PROBE_TEXTS[:20], Taxonomy(labels=PROBE_LABELS[:4])
    gold = np.eye(4, dtype=bool)[np.arange(20) % 4]
    tuned_taxonomy = tune_taxonomy(Classifier(model), taxonomy, texts, gold)
    classifier = Classifier(fit_headless_encoder(model))
    ranking = classifier.scores(texts, tuned_taxonomy).argsort().tolist()
    assert ranking == Classifier(model).scores(texts, tuned_taxonomy).argsort().tolist()
    assert ranking != classifier.scores(texts, taxonomy).argsort().tolist()


def test_load_model_directory_without_head_keeps_default_head(tiny_model):
    model = Classifier(tiny_model, "cpu").model
    assert not isinstance(model, HeadlessEncoderModel)
    assert (model.head.slope, model.head.threshold) == (20, 0.2)


@pytest.mark.download
def test_reference_statistics_match_bundled_model():
    logits = compute_probe_logits(Classifier(device="cpu").model)
    assert compute_negative_statistics(logits) == pytest.approx(REFERENCE_STATISTICS, abs=0.03)


@pytest.mark.download
@pytest.mark.parametrize("model_id", [MINILM_MODEL_ID, "intfloat/e5-small-v2"])
def test_classify_hub_encoder_tags_on_topic_texts_and_few_others(model_id):
    classifier = Classifier(model_id, "cpu")
    results, scores, _ = classifier.classify_with_scores(list(LABEL_BY_TEXT), LABELS)
    expected = list(LABEL_BY_TEXT.values())
    assert [LABELS[index] for index in scores.argmax(1)] == expected
    topic_names = [[topic.name for topic in result.topics] for result in results]
    assert sum(names == [label] for names, label in zip(topic_names, expected, strict=True)) >= 3
    assert sum(bool(result.topics) for result in classifier.classify(OFF_TOPIC_TEXTS, LABELS)) <= 2
    assert classifier.model.languages == {"en"}
