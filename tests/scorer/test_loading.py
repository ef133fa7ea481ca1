import json
import shutil
from operator import itemgetter

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from tests.support.commands import parse_json_lines, run_command
from topicstream import Classifier, Taxonomy, TopicstreamError
from topicstream.scorer.confidence.calibrator import CALIBRATOR_FILENAME, FORMAT_VERSION
from topicstream.scorer.encoders.bert import TextEncoder
from topicstream.scorer.encoders.packed import TorchRunner
from topicstream.scorer.model_names import FAST_MODEL, PAIR_MODEL
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.storage.entailment import NLI_TEMPLATE
from topicstream.scorer.storage.loading import BUNDLED_MODELS_DIRECTORY

TEXTS = ["The bank rates fell.", "A goal in the football match of the team, and rain on the train.", "rain"]
LABELS = ["finance", "sports and music"]


def compute_scores(model_source):
    return Classifier(model_source, "cpu").scores(TEXTS, Taxonomy(labels=LABELS))


def compute_reference_scores(directory, model, entailment_index, contradiction_index, template="{}"):
    """Score `TEXTS` against `LABELS` with the transformers `model` and the tokenizer in `directory`."""
    tokenizer = AutoTokenizer.from_pretrained(directory)
    inputs = [tokenizer(text, template.format(label), return_tensors="pt") for text in TEXTS for label in LABELS]
    with torch.no_grad():
        logits = torch.cat([model(**pair).logits for pair in inputs])
    scores = logits[:, [entailment_index, contradiction_index]].softmax(1)[:, 0].view(len(TEXTS), -1).numpy()
    assert scores.std() > 0.01, "the reference scores are almost constant, so a comparison would detect nothing"
    return scores


def update_json_file(path, fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def read_bundled_calibrator(model_name):
    return load_file(BUNDLED_MODELS_DIRECTORY / model_name / CALIBRATOR_FILENAME)


@pytest.fixture(scope="module")
def sequences(tiny_backbone):
    return AutoTokenizer.from_pretrained(tiny_backbone)(TEXTS).input_ids


@pytest.fixture(scope="module")
def reference_embeddings(tiny_backbone, sequences):
    model = AutoModel.from_pretrained(tiny_backbone)
    with torch.no_grad():
        means = torch.cat([model(torch.tensor([token_ids])).last_hidden_state.mean(1) for token_ids in sequences])
    return torch.nn.functional.normalize(means)


@pytest.mark.parametrize(
    ("output_names", "entailment_index", "contradiction_index", "template"),
    [
        (("entailment", "not_entailment"), 0, 1, "{}"),
        (("not_entailment", "ENTAILMENT"), 1, 0, "{}"),
        (("contradiction", "neutral", "entailment"), 2, 0, NLI_TEMPLATE),
    ],
)
def test_scores_bert_checkpoint_match_transformers(
    create_bert_checkpoint, output_names, entailment_index, contradiction_index, template
):
    directory, model = create_bert_checkpoint(output_names)
    expected = compute_reference_scores(directory, model, entailment_index, contradiction_index, template)
    assert compute_scores(directory) == pytest.approx(expected, abs=1e-4)


def test_scores_roberta_checkpoint_match_transformers(roberta_checkpoint):
    directory, model = roberta_checkpoint
    expected = compute_reference_scores(directory, model, 0, 2, NLI_TEMPLATE)
    assert compute_scores(directory) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_scores_deberta_checkpoint_match_transformers(tiny_backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    from transformers import DebertaV2Config, DebertaV2ForSequenceClassification

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    attention_options = {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}
    id2label = {0: "entailment", 1: "not_entailment"}
    config = DebertaV2Config(
        vocab_size=200, pooler_hidden_size=32, initializer_range=0.3, id2label=id2label, **sizes, **attention_options
    )
    model = DebertaV2ForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(tiny_backbone).save_pretrained(tmp_path)

    # Use a subprocess, so that topicstream imports the DeBERTa module without this test's monkeypatch.
    options = "--labels", ",".join(LABELS), "--threshold", 0, "--model", tmp_path, "--device", "cpu"
    events = parse_json_lines(run_command({}, "classify", *options, input="\n".join(TEXTS)))
    actual = [[topic["score"] for topic in sorted(event["topics"], key=itemgetter("id"))] for event in events]
    assert np.array(actual) == pytest.approx(compute_reference_scores(tmp_path, model, 0, 1, NLI_TEMPLATE), abs=1e-4)


def test_load_zero_shot_wiki_layout_uses_output_0_as_entailment(create_bert_checkpoint, tmp_path, monkeypatch):
    source_directory, model = create_bert_checkpoint(("LABEL_0", "LABEL_1"))
    directory = tmp_path / "CogComp" / "ZeroShotWiki"
    directory.mkdir(parents=True)
    shutil.copy(source_directory / "config.json", directory)
    torch.save(model.state_dict(), directory / "pytorch_model.bin")
    vocabulary = AutoTokenizer.from_pretrained(source_directory).get_vocab()
    (directory / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)))
    monkeypatch.chdir(tmp_path)
    expected = compute_reference_scores(source_directory, model, 0, 1)
    assert compute_scores("CogComp/ZeroShotWiki") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("output_names", "template"), [(("LABEL_0", "LABEL_1"), "{}"), (("LABEL_0", "LABEL_1", "LABEL_2"), NLI_TEMPLATE)]
)
def test_load_unnamed_outputs_raises_with_working_id2label_example(create_bert_checkpoint, output_names, template):
    directory, model = create_bert_checkpoint(output_names)
    with pytest.raises(TopicstreamError, match="id2label") as raised:
        compute_scores(directory)
    example = str(raised.value).partition("for example ")[2].removesuffix(".")
    update_json_file(directory / "config.json", json.loads("{" + example + "}"))
    expected = compute_reference_scores(directory, model, 0, len(output_names) - 1, template)
    assert compute_scores(directory) == pytest.approx(expected, abs=1e-4)


def test_torch_runner_embeddings_match_transformers(tiny_backbone, sequences, reference_embeddings):
    backbone = Checkpoint(str(tiny_backbone))
    network = TextEncoder.from_state_dict(backbone.load_state_dict(), backbone.load_bert_config())
    assert (TorchRunner(network, torch.device("cpu"), exact=True)(sequences) - reference_embeddings).abs().max() < 1e-5


def test_int8_runner_embeddings_approximate_transformers(tiny_model, sequences, reference_embeddings):
    assert (Classifier(tiny_model, "cpu").model.encode(sequences) - reference_embeddings).abs().max() < 0.01


def test_load_pickle_with_code_does_not_execute_it(create_bert_checkpoint, tmp_path):
    directory, _ = create_bert_checkpoint()
    marker_path = tmp_path / "executed"

    class ExecutablePayload:
        def __reduce__(self):
            return marker_path.touch, ()

    (directory / "model.safetensors").unlink()
    torch.save({"weight": ExecutablePayload()}, directory / "pytorch_model.bin")
    with pytest.raises(TopicstreamError, match="objects other than tensors"):
        compute_scores(directory)
    assert not marker_path.exists()


@pytest.mark.parametrize(
    ("model_source", "message"), [("te-wikki", "There is no model"), ("./no/such/directory", "not a directory")]
)
def test_load_unknown_model_raises(model_source, message):
    with pytest.raises(TopicstreamError, match=message):
        Classifier(model_source)


def test_load_empty_directory_raises(tmp_path):
    with pytest.raises(TopicstreamError, match="Found no"):
        Classifier(tmp_path)


def test_load_backbone_without_head_raises(tiny_backbone):
    with pytest.raises(TopicstreamError, match="neither an entailment model nor a sentence encoder"):
        Classifier(tiny_backbone)


def test_load_newer_format_version_raises(tiny_model, tmp_path):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    update_json_file(directory / "topicstream.json", {"format_version": 2})
    with pytest.raises(TopicstreamError, match=r"format_version.*version 1, not 2"):
        Classifier(directory)


def test_load_corrupt_weights_raises(tiny_model, tmp_path):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    (directory / "delta.safetensors").write_bytes(b"bad")
    with pytest.raises(TopicstreamError, match=r"delta\.safetensors is corrupt"):
        Classifier(directory)


def test_load_truncated_tokenizer_raises(create_bert_checkpoint):
    directory, _ = create_bert_checkpoint()
    (directory / "tokenizer.json").write_text("{")
    with pytest.raises(TopicstreamError, match=r"Failed to load the tokenizer from .*tokenizer\.json"):
        Classifier(directory)


@pytest.mark.parametrize(
    ("fixture_name", "bundled_name"), [("tiny_model", FAST_MODEL), ("tiny_pair_model", PAIR_MODEL)]
)
def test_load_directory_without_calibrator_uses_bundled_one(request, fixture_name, bundled_name):
    calibrator = Classifier(request.getfixturevalue(fixture_name), "cpu").model.calibrator
    torch.testing.assert_close(dict(calibrator.state_dict()), read_bundled_calibrator(bundled_name), rtol=0, atol=0)


def test_load_directory_with_calibrator_uses_it(tiny_model, tmp_path):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    tensors = read_bundled_calibrator(FAST_MODEL)
    tensors["output.weight"].zero_()
    tensors["output.bias"].fill_(2)
    save_file(tensors, directory / CALIBRATOR_FILENAME)
    labels = ["rain", "goal", "bank", "film"]  # with fewer labels, the score caps the confidence
    confidences = Classifier(directory, "cpu").classify_with_scores(TEXTS, labels).confidences
    assert confidences == pytest.approx(float(torch.tensor(2.0).sigmoid()))


@pytest.mark.parametrize(
    ("changed_tensors", "message"),
    [
        ({"format_version": torch.tensor(FORMAT_VERSION + 1)}, f"has calibrator format {FORMAT_VERSION + 1}"),
        ({"output.bias": torch.zeros(3)}, r"is not a valid calibrator: .*output\.bias"),
        ({"output.bias": None}, r"is not a valid calibrator: .*output\.bias"),
    ],
)
def test_load_incompatible_calibrator_raises(tiny_model, tmp_path, changed_tensors, message):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    tensors = read_bundled_calibrator(FAST_MODEL) | changed_tensors
    save_file({key: tensor for key, tensor in tensors.items() if tensor is not None}, directory / CALIBRATOR_FILENAME)
    with pytest.raises(TopicstreamError, match=rf"calibrator\.safetensors {message}"):
        Classifier(directory, "cpu")


@pytest.mark.parametrize("byte_count", [0, 1000])
def test_load_truncated_calibrator_raises(tiny_model, tmp_path, byte_count):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    content = (BUNDLED_MODELS_DIRECTORY / FAST_MODEL / CALIBRATOR_FILENAME).read_bytes()
    (directory / CALIBRATOR_FILENAME).write_bytes(content[:byte_count])
    with pytest.raises(TopicstreamError, match=r"calibrator\.safetensors is corrupt"):
        Classifier(directory, "cpu")
