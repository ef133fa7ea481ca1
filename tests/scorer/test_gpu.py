"""Tests of the device-dependent code against the padded float32 forward pass of transformers.

Every test runs on the CPU, and also on CUDA if a GPU is available.
"""

import math
import random
from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from transformers import AutoModel, AutoTokenizer

from tests.scorer.reference_selection import PROBABILITIES, generate_taxonomy, select_reference_ids
from tests.support.samples import generate_label_names, generate_text
from topicstream import Classifier, Taxonomy
from topicstream.scorer.encoders.bert import TextEncoder
from topicstream.scorer.encoders.packed import TorchRunner
from topicstream.scorer.storage.checkpoint import Checkpoint

# Each word is one token, so a text has one to three windows.
TEXTS = [generate_text(random.Random(seed), 1, 300) for seed in range(200)]
LABELS = generate_label_names(random.Random(0), 30)
TAXONOMY = Taxonomy(labels=LABELS)
# Three levels, with children that share a name, and with a fallback label at the root and under each root label.
TREE_LABELS = [
    *("sports", "finance", "weather", "Other"),
    *(
        {"id": f"{parent} {name}", "name": name, "parent": parent}
        for parent in ("sports", "finance", "weather")
        for name in ("travel", "science", "health", "Other")
    ),
    {"name": "doctor", "parent": "sports health"},
]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def tokenizer(tiny_backbone):
    return AutoTokenizer.from_pretrained(tiny_backbone)


@pytest.fixture(scope="module")
def reference_encoder(tiny_backbone):
    return AutoModel.from_pretrained(tiny_backbone)


@pytest.fixture(scope="module", params=["tiny_model", pytest.param("tiny_pair_model", marks=pytest.mark.slow)])
def classifier(request, device):
    return Classifier(request.getfixturevalue(request.param), device)


def split_into_windows(text):
    words = text.split()
    window_count = math.ceil(len(words) / 126)
    boundaries = [len(words) * index // window_count for index in range(window_count + 1)]
    return [" ".join(words[start:end]) for start, end in pairwise(boundaries)]


@torch.no_grad()
def compute_reference_embeddings(model, inputs):
    """Return the L2-normalised mean of the hidden states of `model` over the unmasked tokens of `inputs`."""
    return F.normalize((model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1))


@pytest.mark.slow
def test_torch_runner_embeddings_match_transformers(device, tiny_backbone, tokenizer, reference_encoder):
    rng = random.Random(0)
    # About 129,000 tokens, which is more than one forward pass on either device.
    sequences = [rng.choices(range(100), k=rng.randint(1, 128)) for _ in range(2000)]
    inputs = tokenizer.pad({"input_ids": sequences}, return_tensors="pt")
    expected = compute_reference_embeddings(reference_encoder, inputs)
    backbone = Checkpoint(str(tiny_backbone))
    network = TextEncoder.from_state_dict(backbone.load_state_dict(), backbone.load_bert_config())
    actual = TorchRunner(network, torch.device(device), exact=True)(sequences)
    assert actual.device.type == device
    assert (actual.cpu() - expected).abs().max() < {"cpu": 1e-5, "cuda": 0.003}[device]


@pytest.mark.slow
def test_cross_encoder_scores_match_transformers(device, create_bert_checkpoint, tokenizer):
    directory, model = create_bert_checkpoint()
    texts = TEXTS[:20]

    @torch.no_grad()
    def compute_window_scores(window):
        inputs = tokenizer([window] * len(LABELS), LABELS, padding=True, return_tensors="pt")
        return model(**inputs).logits.softmax(1)[:, 0].numpy()

    expected = np.array([np.max(list(map(compute_window_scores, split_into_windows(text))), axis=0) for text in texts])
    assert expected.std() > 0.05
    actual = Classifier(directory, device).scores(texts, TAXONOMY)
    assert np.abs(actual - expected).max() < {"cpu": 1e-4, "cuda": 0.01}[device]


@pytest.mark.slow
def test_bi_encoder_scores_approximate_transformers(device, tiny_model, tokenizer, reference_encoder):
    def encode_texts(texts):
        return compute_reference_embeddings(reference_encoder, tokenizer(texts, padding=True, return_tensors="pt"))

    label_embeddings = encode_texts(LABELS)
    similarities = []
    for text in TEXTS:
        window_embeddings = encode_texts(split_into_windows(text))
        text_similarities = label_embeddings @ F.normalize(window_embeddings.mean(0), dim=0)
        max_window_similarities = (label_embeddings @ window_embeddings.T).amax(1)
        similarities.append(torch.maximum(text_similarities, max_window_similarities - 0.04))
    logits = 20 * (torch.stack(similarities) - 0.2)  # the slope and threshold of a model without a fitted head
    expected = torch.minimum(logits, 3 * logits).sigmoid().numpy()
    assert expected.std() > 0.05
    # The CPU runs this model in int8, and CUDA runs it in float16.
    assert np.abs(Classifier(tiny_model, device).scores(TEXTS, TAXONOMY) - expected).mean() < 0.01


def test_scores_batched_texts_match_single_texts(classifier):
    single_scores = np.concatenate([classifier.scores([text], TAXONOMY) for text in TEXTS[:10]])
    assert np.abs(classifier.scores(TEXTS[:40], TAXONOMY)[:10] - single_scores).max() < 0.01


def test_classify_with_scores_topics_match_reference_selection(classifier):
    texts = TEXTS[:10]
    # The median as the threshold ensures that some scores pass it and some do not.
    threshold = round(float(np.median(classifier.scores(texts, TAXONOMY))), 6)
    results, scores, _ = classifier.classify_with_scores(texts, Taxonomy(labels=LABELS, threshold=threshold))
    for result, quantized_scores in zip(results, np.rint(scores * 1_000_000), strict=True):
        ranking = sorted(zip(-quantized_scores, LABELS, strict=True))
        expected = [label for negated_score, label in ranking if -negated_score >= round(threshold * 1_000_000)]
        assert [topic.id for topic in result.topics] == expected[:5]


def test_classify_with_scores_random_hierarchies_match_reference_selection(classifier):
    rng, texts = random.Random(0), [f"bank {text[:60]}" for text in TEXTS[:4]]
    default_min_confidence = round(float(classifier.model.calibrator.min_confidence), 6)
    for _ in range(30):
        taxonomy = generate_taxonomy(rng)
        results, *matrices = classifier.classify_with_scores(texts, taxonomy)
        score_rows, confidence_rows = (np.rint(matrix * 1_000_000).astype(float) / 1_000_000 for matrix in matrices)
        for result, scores, confidences in zip(results, score_rows, confidence_rows, strict=True):
            expected_ids = select_reference_ids(taxonomy, scores, confidences, default_min_confidence)
            assert [topic.id for topic in result.topics] == expected_ids


@pytest.mark.parametrize("rules", [{}, {"mode": "single"}, {"mode": "single", "max_depth": 1}], ids=str)
@torch.inference_mode()
def test_select_topics_tree_on_device_matches_cpu(device, tiny_pair_model, rules):
    """A cross-encoder's label embeddings are the same on every device, so only the selection's arithmetic differs."""
    rng, taxonomy = random.Random(0), Taxonomy(labels=TREE_LABELS, **rules)
    scores = torch.tensor([rng.choices(PROBABILITIES, k=len(TREE_LABELS)) for _ in range(50)])
    scores[::2] /= 100  # low enough for the root's fallback label
    token_counts = [rng.randint(1, 300) for _ in scores]
    expected_confidences, expected_selections = (
        Classifier(tiny_pair_model, "cpu").prepare(taxonomy).select_topics(scores, token_counts)
    )
    prepared = Classifier(tiny_pair_model, device).prepare(taxonomy)
    confidences, selections = prepared.select_topics(scores.to(device), token_counts)
    assert (confidences.device.type, confidences.dtype) == (device, torch.float32)
    assert (selections.device.type, selections.dtype) == (device, torch.int64)
    assert TREE_LABELS.index("Other") in selections[..., 0]
    # Rounding can reorder labels that tie, and so change the candidates of a few rows.
    assert ((confidences.cpu() - expected_confidences).abs().amax(1) < 1e-3).float().mean() >= 0.9
    assert (selections.cpu() == expected_selections)[..., 0].all(1).float().mean() >= 0.9


def test_classify_mixed_tree_with_flagged_texts_matches_separate_calls(classifier):
    texts = ["thanks", "The bank rates rose", "今天", "A goal in the football match"]
    tree = Taxonomy(labels=TREE_LABELS, min_confidence=0.0, max_topics=len(TREE_LABELS))
    results = classifier.classify_mixed(texts * 2, [tree] * 4 + [Taxonomy(labels=["Other"])] * 4)
    assert [result.flags for result in results] == [["no_content"], [], ["unreadable"], []] * 2
    assert [len(result.topics) for result in results] == [0, 13, 0, 13, 0, 1, 0, 1]
    for index in (1, 3):
        [confidences] = classifier.classify_with_scores([texts[index]], tree).confidences
        expected = dict(zip((label.id for label in tree.labels), confidences, strict=True))
        for topic in results[index].topics:
            assert topic.confidence == pytest.approx(expected[topic.id], abs=0.02)


def test_classifier_default_device_is_cuda_if_available(device, tiny_model, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert Classifier(tiny_model).model.device.type == device
