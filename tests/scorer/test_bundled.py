"""Tests of the bundled models on their real backbones, which the first run downloads."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertForSequenceClassification

from topicstream import Classifier, Taxonomy, read_taxonomy
from topicstream.scorer.model_names import CASCADE_MODEL, FAST_MODEL, PAIR_MODEL
from topicstream.scorer.models import cascade
from topicstream.scorer.storage.checkpoint import Checkpoint, convert_hugging_face_state
from topicstream.scorer.storage.loading import BUNDLED_MODELS_DIRECTORY
from topicstream.scorer.storage.model_directory import WEIGHTS_FILENAME, merge_delta, read_delta, read_manifest

pytestmark = pytest.mark.download

MODEL_NAMES = [FAST_MODEL, PAIR_MODEL, CASCADE_MODEL]
# The expected label of TEXTS[i] is LABELS[i].
TEXTS = [
    "The central bank raised interest rates again.",
    "A header in the last minute won the cup final.",
    "Astronomers found water on a distant planet.",
    "Knead the dough and leave it to rise overnight.",
    "I forgot my password.",
    "rain",
]
LABELS = ["Finance", "Sports", "Astronomy", "Baking", "Login problems", "Weather", "Chess", "Opera", "Gardening"]
FILLER_TEXT = "Hello there, how have you been? It has been ages since we talked, and I hope that all is well. " * 15
FOOTBALL_TEXT = (
    "The football match on Saturday was a thriller. The home side's striker scored twice in the second half, the "
    "goalkeeper saved a penalty, and the team won 3-1 to go top of the league as the fans cheered the final whistle."
)


@pytest.fixture(scope="module")
def classifiers():
    return {model_name: Classifier(model_name) for model_name in MODEL_NAMES}


@pytest.fixture(params=MODEL_NAMES)
def classifier(classifiers, request):
    return classifiers[request.param]


def predict_topic_names(classifier, text, labels, **taxonomy_fields):
    (result,) = classifier.classify([text], Taxonomy(labels=labels, **taxonomy_fields))
    return [topic.name for topic in result.topics]


def copy_to_transformers_model(state_dict, model):
    """Copy `state_dict`, which has the keys of encoders/bert.py, into the transformers `model`."""
    projection_names = ["query", "key", "value"]
    for key, tensor in model.state_dict().items():
        module_name = key.split(".")[-2]
        if module_name in projection_names:
            projections = {key.replace(module_name, name): tensor for name in projection_names}
            (qkv_key,) = convert_hugging_face_state(projections)
            tensor.copy_(state_dict[qkv_key].chunk(3)[projection_names.index(module_name)])
        else:
            (converted_key,) = convert_hugging_face_state({key: tensor})
            tensor.copy_(state_dict[converted_key])


def test_scores_on_topic_texts_rank_expected_label_first(classifier):
    assert classifier.scores(TEXTS, Taxonomy(labels=LABELS)).argmax(1).tolist() == list(range(len(TEXTS)))


@pytest.mark.parametrize(("mode", "expected_count"), [("multi", 0), ("single", 1)])
def test_classify_off_topic_text_returns_topic_only_in_single_mode(classifier, mode, expected_count):
    labels = ["Astronomy", "Baking", "Chess"]
    assert len(predict_topic_names(classifier, "My train was late again", labels, mode=mode)) == expected_count


def test_classify_one_word_returns_one_topic(classifier):
    assert predict_topic_names(classifier, "rain", ["Weather", "Sports", "Banking", "Films"]) == ["Weather"]


def test_classify_text_with_two_topics_returns_both(classifier, request):
    if classifier.name.startswith("te-wiki@"):
        request.applymarker(pytest.mark.xfail(reason="te-wiki's calibrator underrates a second topic", strict=True))
    text = "The new vaccine for malaria became the main issue of the presidential election."
    labels = ["Health", "Politics", "Cooking", "Music"]
    assert set(predict_topic_names(classifier, text, labels)) == {"Health", "Politics"}


def test_classify_topic_in_last_window_returns_topic(classifier):
    (result,) = classifier.classify([FILLER_TEXT + FOOTBALL_TEXT], Taxonomy(labels=LABELS[:3]))
    assert ([topic.name for topic in result.topics], result.flags) == (["Sports"], [])


def test_classify_topic_beyond_token_limit_flags_truncated(classifier):
    (result,) = classifier.classify([FILLER_TEXT * 4 + FOOTBALL_TEXT], Taxonomy(labels=LABELS[:3]))
    assert (result.topics, result.flags) == ([], ["truncated"])


def test_scores_long_label_with_long_text_use_end_of_label(classifier):
    prefix = "news and opinions and comments and stories " * 6
    taxonomy = Taxonomy(labels=[prefix + "about football", prefix + "about baking"])
    football_score, baking_score = classifier.scores([FOOTBALL_TEXT * 30], taxonomy)[0]
    assert football_score > baking_score


def test_classify_chinese_text_flags_unreadable(classifier):
    (result,) = classifier.classify(["今天的足球比赛非常精彩，主队赢了。"], Taxonomy(labels=LABELS))
    assert (result.topics, result.flags) == ([], ["unreadable"])


def test_scores_unnormalized_label_names_equal_normalized(classifier):
    raw_names = ["FINANCE", "personal_finance", "MeanOfTransportation", "Sci/Tech", "Food & Drink"]
    normalized_names = ["finance", "personal finance", "mean of transportation", "sci and tech", "food and drink"]
    expected = classifier.scores(TEXTS[:3], Taxonomy(labels=normalized_names))
    assert classifier.scores(TEXTS[:3], Taxonomy(labels=raw_names)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "label_fields",
    [{"description": "Football and tennis"}, {"keywords": ["football", "cup"]}, {"examples": [FOOTBALL_TEXT]}],
)
def test_scores_uninformative_name_increase_with_other_label_fields(classifier, label_fields):
    taxonomy = Taxonomy(labels=["Desk 7", {"id": "x", "name": "Desk 7", **label_fields}])
    name_only_score, extended_score = classifier.scores(TEXTS[1:2], taxonomy)[0]
    assert extended_score > name_only_score + 0.05


def test_scores_ambiguous_name_use_parent(classifier):
    children = [{"id": f"{parent} air", "name": "Air", "parent": parent} for parent in ("Transport", "Pollution")]
    taxonomy = Taxonomy(labels=[*children, "Transport", "Pollution"])
    scores = classifier.scores(["The airline ordered forty jets."], taxonomy)
    assert scores[0, 0] > scores[0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_classify_mixed_other_texts_or_labels_do_not_change_score(classifier, seed):
    rng = random.Random(seed)
    text, label = rng.choice(TEXTS), rng.choice(LABELS)
    expected = classifier.scores([text], Taxonomy(labels=[label]))[0, 0]
    words = " ".join([*TEXTS, FOOTBALL_TEXT]).split()
    distractor_count = 200 if classifier.name.startswith(FAST_MODEL) else 8
    labels = sorted({label, *(" ".join(rng.choices(words, k=2)) for _ in range(distractor_count))})
    batch = [(text, Taxonomy(labels=rng.sample(labels, len(labels)), threshold=0.0, max_topics=len(labels)))]
    batch += [(" ".join(rng.choices(words, k=30)), Taxonomy(labels=[rng.choice(LABELS)])) for _ in range(12)]
    permutation = rng.sample(range(len(batch)), len(batch))
    results = classifier.classify_mixed(*zip(*(batch[index] for index in permutation), strict=True))
    (actual,) = (topic.score for topic in results[permutation.index(0)].topics if topic.id == label)
    assert actual == pytest.approx(expected, abs=0.01)


def test_cascade_rescores_only_above_threshold(classifiers):
    fast_scores, pair_scores, cascade_scores = (
        classifiers[model_name].scores(TEXTS, Taxonomy(labels=LABELS)) for model_name in MODEL_NAMES
    )
    is_skipped = fast_scores <= cascade.RESCORE_THRESHOLD
    has_full_weight = fast_scores >= cascade.FULL_WEIGHT_THRESHOLD
    assert is_skipped.any() and has_full_weight.any()
    assert cascade_scores[is_skipped] == pytest.approx(fast_scores[is_skipped], abs=1e-4)
    fast_logits, pair_logits = torch.tensor(fast_scores).logit(), torch.tensor(pair_scores).logit()
    expected = torch.lerp(fast_logits, pair_logits, cascade.CROSS_ENCODER_WEIGHT).sigmoid().numpy()
    assert cascade_scores[has_full_weight] == pytest.approx(expected[has_full_weight], abs=0.01)


def test_te_wiki_scores_match_transformers(classifiers):
    model_directory = BUNDLED_MODELS_DIRECTORY / PAIR_MODEL
    backbone = read_manifest(Checkpoint(str(model_directory))).get_backbone()
    state_dict = merge_delta(backbone.load_state_dict(), read_delta(model_directory / WEIGHTS_FILENAME))
    reference = BertForSequenceClassification.from_pretrained(backbone.source, revision=backbone.revision).eval()
    copy_to_transformers_model(state_dict, reference)
    tokenizer = AutoTokenizer.from_pretrained(backbone.source, revision=backbone.revision)
    labels = LABELS[:4]
    with torch.no_grad():
        logits = [
            reference(**tokenizer(text, label, return_tensors="pt")).logits[0] for text in TEXTS for label in labels
        ]
    expected = torch.stack(logits).softmax(1)[:, 0].view(len(TEXTS), -1).numpy()
    # The scores are equal in float32. bfloat16 matrix multiplication changes a score near 0.5 by up to 0.02.
    assert np.abs(classifiers[PAIR_MODEL].scores(TEXTS, Taxonomy(labels=labels)) - expected).max() < 0.02


@pytest.mark.parametrize(("model_name", "max_megabytes"), [(PAIR_MODEL, 12), (FAST_MODEL, 25)])
def test_weights_file_is_below_size_limit(model_name, max_megabytes):
    assert (BUNDLED_MODELS_DIRECTORY / model_name / WEIGHTS_FILENAME).stat().st_size < max_megabytes * 1e6


@pytest.mark.parametrize("model_name", [FAST_MODEL, CASCADE_MODEL])
def test_scores_format_1_tuned_taxonomy_apply_tuning(classifiers, model_name, caplog):
    """The file stores hashes of the te-wiki-fast weights and of each `LabelText`. Changing either needs a migration."""
    tuned_taxonomy = read_taxonomy(Path(__file__).with_name("tuned_format_1.json"))
    untuned_taxonomy = tuned_taxonomy.model_copy(update={"tuned": None})
    texts = ["My card was charged twice for the same invoice.", "I cancelled the order and would like my money back."]
    assert tuned_taxonomy.version == "3eb91bd73ec57cf7"
    assert (classifiers[model_name].scores(texts, untuned_taxonomy) > 0.4).all()
    assert (classifiers[model_name].scores(texts, tuned_taxonomy) > 0.4).tolist() == [[True, False], [False, True]]
    assert not caplog.text
