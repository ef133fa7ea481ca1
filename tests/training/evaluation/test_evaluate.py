import json

import pytest

from tests.support.commands import invoke_cli
from topicstream import Classifier, Taxonomy, TopicstreamError
from topicstream.cli.datasets import read_datasets

ROWS = [
    ("The match ended in a draw.", ["Sports"]),
    ("Bond yields fell.", ["Finance"]),
    ("Rain is due tomorrow.", ["Weather"]),
    ("The club sold its shares.", ["Sports", "Finance"]),
    ("Hello there.", []),
]
LABELS = ["Sports", "Finance", "Weather", "Chess"]


def write_dataset(directory, rows, taxonomy=LABELS):
    directory.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"text": text, "labels": labels}) + "\n" for text, labels in rows)
    (directory / "test.jsonl").write_text("".join(lines))
    (directory / "labels.json").write_text(json.dumps(taxonomy))
    return directory


def run_evaluate(path, model, *options):
    return json.loads(invoke_cli("evaluate", path, "--model", model, *options))["results"]


@pytest.mark.parametrize("settings", [{}, {"mode": "single"}, {"threshold": 0.0, "max_topics": 2}, {"threshold": 1.0}])
def test_evaluate_selects_same_topics_as_classify(tiny_model, tmp_path, settings):
    write_dataset(tmp_path, ROWS, {"labels": LABELS, **settings})
    output = invoke_cli(
        "classify", tmp_path / "test.jsonl", "--taxonomy", tmp_path / "labels.json", "--model", tiny_model
    )
    predictions = [[topic["id"] for topic in json.loads(line)["topics"]] for line in output.splitlines()]
    complements = [[label for label in LABELS if label not in prediction] for prediction in predictions]

    texts, taxonomy = [text for text, _ in ROWS], {"labels": LABELS, **settings}
    for gold_labels, expected_accuracy in ((predictions, 1), (complements, 0)):
        write_dataset(tmp_path, zip(texts, gold_labels, strict=True), taxonomy)
        assert run_evaluate(tmp_path, tiny_model)[0]["metrics"]["accuracy"]["value"] == expected_accuracy


def test_evaluate_directory_of_datasets_scores_each_text_once_per_model(
    tiny_model, tiny_pair_model, tmp_path, monkeypatch
):
    write_dataset(tmp_path / "multi_label", ROWS)
    write_dataset(tmp_path / "single_label", ROWS[:3])
    scored_texts, compute_scores = [], Classifier.classify_with_scores

    def record_scored_texts(classifier, texts, taxonomy):
        scored_texts.extend(texts)
        return compute_scores(classifier, texts, taxonomy)

    monkeypatch.setattr(Classifier, "classify_with_scores", record_scored_texts)
    results = run_evaluate(tmp_path, tiny_model, "--model", tiny_pair_model, "--limit", 2)
    actual = [(result["set"], result["rows"], result["mode"], result["none_is_a_class"]) for result in results]
    assert actual == [("multi_label", 2, "multi", True)] * 2 + [("single_label", 2, "multi", False)] * 2
    assert results[0]["model"] != results[1]["model"]
    assert len(scored_texts) == 8


def test_evaluate_with_one_label_per_row_uses_mode_of_taxonomy(tiny_model, tmp_path):
    write_dataset(tmp_path, [("A goal.", ["Sports"])], {"labels": ["Sports"], "threshold": 1.0})
    for options, expected_accuracy in (([], 0), (["--mode", "single"], 1)):
        metrics = run_evaluate(tmp_path, tiny_model, *options)[0]["metrics"]
        assert (metrics["accuracy"]["value"], metrics["top_label_accuracy"]["value"]) == (expected_accuracy, 1)


def test_limit_on_sorted_file_takes_repeatable_sample_of_whole_file(tmp_path):
    write_dataset(tmp_path, [(f"Text {index}", [LABELS[index // 100]]) for index in range(400)])
    [sample], [second_sample] = read_datasets([tmp_path], limit=100), read_datasets([tmp_path], limit=100)
    assert sample.texts == second_sample.texts
    assert len(set(sample.texts)) == 100
    assert sample.gold.sum(0).min() >= 15
    assert sample.gold.argmax(1).tolist() == [int(text.split()[1]) // 100 for text in sample.texts]


@pytest.mark.parametrize("label_ids", [["a", "b"], ["b", "a"]])
def test_top_label_with_equal_scores_is_lowest_id(tiny_model, tmp_path, label_ids):
    write_dataset(tmp_path, [("A goal.", ["a"])], [{"id": label_id, "name": "Sports"} for label_id in label_ids])
    assert run_evaluate(tmp_path, tiny_model)[0]["metrics"]["top_label_accuracy"]["value"] == 1


def test_flagged_row_is_counted_and_has_no_top_label(tiny_model, tmp_path):
    write_dataset(tmp_path, [("A goal.", ["Sports"]), ("Thanks!", ["Sports"])], ["Sports"])
    metrics = run_evaluate(tmp_path, tiny_model)[0]["metrics"]
    assert metrics["flagged"]["value"] == metrics["top_label_accuracy"]["value"] == 0.5
    assert metrics["flag_counts"] == {"no_content": 1}


@pytest.mark.download
def test_calibration_error_uses_confidence_of_top_label(tmp_path):
    text = "The striker scored twice."
    [topic] = Classifier().classify([text], Taxonomy(labels=LABELS, mode="single"))[0].topics
    assert topic.confidence != pytest.approx(topic.score, abs=1e-3)
    metrics = run_evaluate(write_dataset(tmp_path, [(text, [topic.id])]), "te-wiki-fast")[0]["metrics"]
    assert metrics["calibration_error"] == pytest.approx(1 - topic.confidence, abs=1e-4)


@pytest.mark.parametrize(("threshold", "expected_share"), [(0.0, 0.5), (1.0, 0)])
def test_off_topic_file_is_reported_without_changing_other_metrics(tiny_model, tmp_path, threshold, expected_share):
    write_dataset(tmp_path, ROWS, {"labels": [*LABELS, "Other"], "threshold": threshold})
    (tmp_path / "off.txt").write_text("Boil the rice.\nThanks!\n")
    [result] = run_evaluate(tmp_path, tiny_model, "--off-topic", tmp_path / "off.txt")
    [plain_result] = run_evaluate(tmp_path, tiny_model)
    assert (result["off_topic_file"]["rows"], result["off_topic_file"]["tagged"]["value"]) == (2, expected_share)
    assert (result["rows"], result["metrics"]) == (plain_result["rows"], plain_result["metrics"])
    assert plain_result["off_topic_file"] is None


def test_off_topic_file_without_texts_is_rejected(tmp_path):
    (tmp_path / "off.txt").touch()
    with pytest.raises(TopicstreamError, match="at least one text"):
        invoke_cli("evaluate", write_dataset(tmp_path, ROWS), "--off-topic", tmp_path / "off.txt")


def test_evaluate_table_shows_hierarchical_metrics_only_for_hierarchy(tiny_model, tmp_path):
    for labels, expected in ((["Sports"], False), (["Sports", {"name": "Tennis", "parent": "Sports"}], True)):
        write_dataset(tmp_path, ROWS[:1], labels)
        table = invoke_cli("evaluate", tmp_path, "--model", tiny_model, "--format", "table")
        assert ("Hierarchical recall" in table) == expected


def test_evaluate_csv_without_taxonomy_uses_labels_from_rows(tiny_model, tmp_path):
    (tmp_path / "a.csv").write_text("text,labels\nA goal.,Sports\nA club's shares.,Sports; Finance\nHello.,\n")
    per_label = run_evaluate(tmp_path / "a.csv", tiny_model)[0]["metrics"]["per_label"]
    assert {result["label"]: result["support"] for result in per_label} == {"Finance": 1, "Sports": 2, None: 1}


def test_evaluate_matches_gold_label_by_id_or_name(tiny_model, tmp_path):
    rows = [("A goal.", ["s"]), ("A draw.", ["Fu\u0301tbol"])]
    write_dataset(tmp_path, rows, [{"id": "s", "name": "Fútbol"}, "Chess"])
    assert [result["support"] for result in run_evaluate(tmp_path, tiny_model)[0]["metrics"]["per_label"]] == [2, 0]


def test_evaluate_table_escapes_markup_and_control_characters(tiny_model, tmp_path):
    write_dataset(tmp_path, [("A goal.", ["[bold]\x1b[2J"])], ["[bold]\x1b[2J"])
    table = invoke_cli("evaluate", tmp_path, "--model", tiny_model, "--format", "table", "--mode", "single")
    assert "[bold]\\x1b[2J" in table
    assert table.count("100.0 ±0.0") == 7


@pytest.mark.parametrize(
    ("rows", "taxonomy", "expected_message"),
    [
        ([*ROWS, ("A typo.", ["Sprots"])], LABELS, "line 6: the label 'Sprots' is not in the taxonomy"),
        ([("Hm.", ["Other"])], [{"id": "a", "name": "Other"}, {"id": "b", "name": "Other"}], "use an id"),
        ([*ROWS, (" ", ["Sports"])], LABELS, "1 of 6 rows could not be read"),
        ([("No labels.", None)], LABELS, "has no labelled rows"),
    ],
)
def test_evaluate_rejects_invalid_dataset_before_loading_model(tmp_path, rows, taxonomy, expected_message):
    with pytest.raises(TopicstreamError, match=expected_message):
        invoke_cli("evaluate", write_dataset(tmp_path, rows, taxonomy), "--model", tmp_path / "missing")


def test_evaluate_rejects_directory_without_datasets(tmp_path):
    with pytest.raises(TopicstreamError, match=rf"{tmp_path.name} .*test\.jsonl"):
        invoke_cli("evaluate", tmp_path)
