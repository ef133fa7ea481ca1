import json
import random
import shutil
import zlib
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support.commands import invoke_cli
from topicstream import Classifier, Taxonomy, TopicstreamError
from topicstream.schemas.dataset import LabelledDataset
from topicstream.scorer.confidence.calibrator import CALIBRATOR_FILENAME, Calibrator
from topicstream.scorer.tokenization import TokenizedText
from topicstream.training.calibration.fitting import fit_calibrator
from topicstream.training.calibration.synthetic import build_flat_datasets, build_tree_datasets
from topicstream.training.evaluation.evaluate import evaluate_dataset

pytestmark = pytest.mark.slow


@dataclass
class CompiledNames:
    names: list[str]
    label_embeddings: torch.Tensor
    nbytes: int = 0


class SimulatedModel:
    """Scores a label high if it is among the words of the text, with noise and a constant `offset` on every logit."""

    name, device, languages = "simulated@0", torch.device("cpu"), None

    def __init__(self, offset):
        self.offset = offset
        self.calibrator = Calibrator()
        self.scored_pair_count = 0

    def compile(self, taxonomy):
        embeddings = torch.randn(len(taxonomy.labels), 8, generator=torch.Generator().manual_seed(0))
        return CompiledNames([label.name for label in taxonomy.labels], F.normalize(embeddings))

    def tokenize_texts(self, texts):
        return [TokenizedText([list(text.encode())], truncated=False, unreadable=False) for text in texts]

    def score(self, groups):
        return [torch.stack([self.score_text(text, compiled.names) for text in texts]) for texts, compiled in groups]

    def score_text(self, text, names):
        self.scored_pair_count += len(names)
        text_bytes = bytes(text.windows[0])
        noise = torch.randn(len(names), generator=torch.Generator().manual_seed(zlib.crc32(text_bytes)))
        is_correct = torch.tensor([name.encode() in text_bytes.split() for name in names])
        return (self.offset + 2.5 * is_correct + noise).sigmoid()

    def estimate_cost(self, token_count, label_count):
        return label_count / 2000


def generate_dataset(prefix, label_count, row_count=300):
    rng = random.Random(prefix)
    names = [f"{prefix}{index}" for index in range(label_count)]
    label_indices = [rng.randrange(label_count) for _ in range(row_count)]
    texts = [f"invoice {names[index]} {rng.getrandbits(32)}" for index in label_indices]
    gold = np.eye(label_count, dtype=bool)[label_indices]
    return LabelledDataset(prefix, Taxonomy(labels=names), texts, gold, has_none_class=False)


@pytest.mark.parametrize("offset", [-4, 2])
def test_fit_calibrator_corrects_biased_scores_on_unseen_dataset(offset):
    model, test_dataset = SimulatedModel(offset), generate_dataset("unseen", 8, row_count=600)
    datasets = [generate_dataset(f"set{label_count}x", label_count) for label_count in (4, 7, 12)]
    calibrator = fit_calibrator(model, datasets, row_limit=20, seed=0)

    model.calibrator = None
    uncalibrated = evaluate_dataset(Classifier(model), test_dataset).metrics
    model.calibrator = calibrator
    calibrated = evaluate_dataset(Classifier(model), test_dataset).metrics
    assert calibrated.calibration_error < 0.1 < uncalibrated.calibration_error
    assert calibrated.micro_f1.value > uncalibrated.micro_f1.value + 0.2


def test_fit_calibrator_row_limit_bounds_scored_pairs():
    model = SimulatedModel(0)
    fit_calibrator(model, [generate_dataset("large", 500, row_count=1000)], row_limit=8, seed=0)
    assert 0 < model.scored_pair_count < 50_000


def test_synthetic_datasets_have_off_topic_two_topic_and_tree_rows():
    flat_datasets = build_flat_datasets(5, random.Random(0))
    assert {count for dataset in flat_datasets for count in dataset.gold.sum(1)} == {0, 1, 2}
    trees = build_tree_datasets(flat_datasets, 30, random.Random(0))
    assert [sum(label.parent is None for label in tree.taxonomy.labels) for tree in trees] == [2, 3, 5]
    for tree in trees:
        assert tree.gold.sum(1).tolist() == [1] * 30
        assert all(tree.taxonomy.labels[index].parent for index in tree.gold.argmax(1))


def test_calibrate_command_changes_confidences_but_not_scores(tiny_model, tmp_path):
    model_directory = shutil.copytree(tiny_model, tmp_path / "model")
    rows = [{"text": f"{word} match {index}", "labels": [word]} for word in ("rain", "bank") for index in range(20)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    inputs = ["rain and weather", "the bank rates"], ["weather", "finance", "music"]
    before = Classifier(model_directory, "cpu").classify_with_scores(*inputs)

    invoke_cli("calibrate", model_directory, tmp_path / "rows.jsonl", "--limit", 40, "--device", "cpu")
    after = Classifier(model_directory, "cpu").classify_with_scores(*inputs)
    assert after.results[0].model == before.results[0].model
    assert (after.scores == before.scores).all()
    assert np.abs(after.confidences - before.confidences).max() > 0.05


def test_calibrate_command_rejects_hugging_face_checkpoint(tiny_backbone):
    with pytest.raises(TopicstreamError, match=r"topicstream\.json"):
        invoke_cli("calibrate", tiny_backbone)
    assert not (tiny_backbone / CALIBRATOR_FILENAME).exists()
