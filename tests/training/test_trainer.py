import json
import os
import random
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import pytest
import torch
from safetensors.torch import load_file

from tests.support.commands import invoke_cli, run_command
from topicstream import Classifier, Taxonomy, TopicstreamError
from topicstream.training.datasets.corpus import Article
from topicstream.training.recipes import RECIPES
from topicstream.training.trainer import train_model

pytestmark = pytest.mark.slow

TEXT_BY_LABEL = {"Sports": "goal match team", "Finance": "bank rates stocks", "Music": "album song"}
OPTIONS = {"device": torch.device("cpu"), "calibration_row_limit": 8}


@pytest.fixture
def articles():
    rng = random.Random(0)
    return [
        Article(" ".join(rng.choices(text.split(), k=4)), (label,))
        for label, text in TEXT_BY_LABEL.items()
        for _ in range(20)
    ]


@pytest.fixture
def corpus_path(articles, tmp_path):
    path = tmp_path / "corpus.jsonl"
    path.write_text(
        "".join(json.dumps({"text": article.text, "labels": article.labels}) + "\n" for article in articles)
    )
    return path


def predict_top_labels(model_directory):
    taxonomy = Taxonomy(labels=list(TEXT_BY_LABEL), mode="single")
    results = Classifier(model_directory, "cpu").classify(list(TEXT_BY_LABEL.values()), taxonomy)
    return [result.topics[0].name for result in results]


@pytest.mark.parametrize("recipe_name", ["te-wiki", "te-wiki-fast"])
def test_train_model_resumed_run_matches_uninterrupted_run(recipe_name, articles, tiny_backbone, tmp_path):
    recipe = replace(RECIPES[recipe_name], backbone=str(tiny_backbone), step_count=30, batch_size=8)
    uninterrupted_directory, resumed_directory = tmp_path / "uninterrupted", tmp_path / "resumed"
    list(train_model(articles, recipe, uninterrupted_directory, **OPTIONS))
    list(islice(train_model(articles, recipe, resumed_directory, **OPTIONS), 27))
    with pytest.raises(TopicstreamError, match="other data or settings"):
        list(train_model(articles[1:], recipe, resumed_directory, **OPTIONS))
    assert [step for step, _ in train_model(articles, recipe, resumed_directory, **OPTIONS)] == [26, 27, 28, 29, 30]
    for filename in ("delta.safetensors", "calibrator.safetensors"):
        expected = load_file(uninterrupted_directory / filename)
        torch.testing.assert_close(load_file(resumed_directory / filename), expected)


@pytest.mark.parametrize(
    ("text", "expected"), [("The team won the match.", {"en"}), ("Die Mannschaft hat das Spiel gewonnen.", None)]
)
def test_train_model_declares_backbone_languages_only_if_corpus_is_in_them(text, expected, tiny_backbone, tmp_path):
    backbone = shutil.copytree(tiny_backbone, tmp_path / "backbone")
    (backbone / "README.md").write_text("---\nlanguage: en\n---\n")
    recipe = replace(RECIPES["te-wiki"], backbone=str(backbone), step_count=1, batch_size=2)
    list(train_model([Article(text, ("Sports",)), Article(text, ("Music",))], recipe, tmp_path / "model", **OPTIONS))
    assert Classifier(tmp_path / "model", "cpu").model.languages == expected


def test_train_paper_recipe_converges_and_writes_learning_curve(corpus_path, tiny_backbone, tmp_path):
    output_directory = tmp_path / "model"
    options = ["--recipe", "paper", "--backbone", tiny_backbone, "--steps", 250, "--learning-rate", 3e-3, "--limit", 20]
    invoke_cli("train", corpus_path, "--out", output_directory, "--curve", corpus_path, *options)
    assert predict_top_labels(output_directory) == list(TEXT_BY_LABEL)
    curve = [json.loads(line) for line in (output_directory / "curve.jsonl").read_text().splitlines()]
    assert [point["step"] for point in curve] == [25, 50, 100, 200, 250]
    assert curve[-1]["top_label_accuracy"]["value"] == 1


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("recipe_name", "step_count", "learning_rate"),
    [("te-wiki-fast", 50, 0.01), ("te-wiki", 400, 0.01), ("paper", 250, 0.003)],
)
def test_train_on_gpu_writes_model_that_classifies_on_cpu(
    recipe_name, step_count, learning_rate, corpus_path, tiny_backbone, tmp_path
):
    options = ["--recipe", recipe_name, "--backbone", tiny_backbone, "--device", "cuda"]
    options += ["--steps", step_count, "--batch-size", 32, "--learning-rate", learning_rate, "--limit", 20]
    run_command({}, "train", corpus_path, "--out", tmp_path / "model", *options)
    assert predict_top_labels(tmp_path / "model") == list(TEXT_BY_LABEL)


def test_train_with_two_processes_writes_one_model(corpus_path, tiny_backbone, tmp_path):
    # Reproduce the environment of torchrun's workers, because torchrun itself listens on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    environment = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "GLOO_SOCKET_IFNAME": "lo",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "topicstream", "train", corpus_path, "--out", tmp_path / "model"]
    command += ["--device", "cpu", "--backbone", tiny_backbone]
    command += ["--steps", "50", "--batch-size", "16", "--learning-rate", "0.01", "--limit", "8"]
    workers = [
        subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=environment | {"RANK": rank, "LOCAL_RANK": rank}
        )
        for rank in "01"
    ]
    main_stderr, secondary_stderr = (worker.communicate()[1] for worker in workers)
    assert [worker.returncode for worker in workers] == [0, 0], main_stderr + secondary_stderr
    assert "on 2 processes" in main_stderr
    assert "Step 50 of 50" in main_stderr
    assert "Step" not in secondary_stderr
    assert predict_top_labels(tmp_path / "model") == list(TEXT_BY_LABEL)
