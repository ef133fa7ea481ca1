import json

import pytest

from tests.support.commands import invoke_cli
from tests.training.wiki.sample_dumps import build_xml_dump, write_dump

WORD_GROUPS = [["football", "match", "goal", "team"], ["bank", "stocks", "rates", "banks"]]
INPUT_LINES = "The goal and the match.\nThe bank and the rates.\n"


def train_on_wiki(directory, backbone, roots):
    """Train a model on a wiki in which each of `roots` has articles with the words of one group in `WORD_GROUPS`."""
    pages = {f"Category:{root}": "[[Category:Topics]]" for root in roots}
    for root, words in zip(roots, WORD_GROUPS, strict=True):
        for index in range(16):
            lead = f"The '''{words[index % 4]}''' and the [[{words[index // 4]}]] in the rain."
            pages[f"Page {len(pages)}"] = f"{lead}\n[[Category:{root}]]"
    directory.mkdir()
    dump_path = write_dump(directory / "pages.xml.bz2", build_xml_dump(pages))
    corpus_path, model_directory = directory / "corpus.jsonl.gz", directory / "model"

    invoke_cli("wiki", "build", dump_path, "--root-category", "Topics", "--out", corpus_path)
    options = ["--recipe", "te-wiki-fast", "--backbone", backbone, "--steps", 50, "--limit", 20]
    invoke_cli("train", corpus_path, "--out", model_directory, *options)
    return model_directory


def compute_score_margin(model_directory):
    """Classify `INPUT_LINES`, and sum each text's score for its correct label minus its score for the other label."""
    options = ["--labels", "Sports,Finance", "--threshold", 0, "--model", model_directory]
    events = map(json.loads, invoke_cli("classify", *options, stdin=INPUT_LINES).splitlines())
    sports_scores, finance_scores = ({topic["id"]: topic["score"] for topic in event["topics"]} for event in events)
    return sports_scores["Sports"] - sports_scores["Finance"] + finance_scores["Finance"] - finance_scores["Sports"]


@pytest.mark.slow
def test_model_trained_from_dump_learns_root_categories(tiny_backbone, tmp_path):
    # The backbone has random weights, so the control is a model trained on the same wiki with the roots swapped.
    trained_model = train_on_wiki(tmp_path / "trained", tiny_backbone, ["Sports", "Finance"])
    control_model = train_on_wiki(tmp_path / "control", tiny_backbone, ["Finance", "Sports"])
    assert compute_score_margin(trained_model) > compute_score_margin(control_model) + 0.1
