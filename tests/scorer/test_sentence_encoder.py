"""A step of a sentence-transformers pipeline that topicstream would not apply is rejected."""

import json
import shutil

import pytest

from topicstream import Classifier, TopicstreamError
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.storage.model_directory import Manifest, save_model
from topicstream.scorer.storage.sentence_encoder import check_sentence_encoder

POOLING = "1_Pooling/config.json"
ENCODER_CONFIG = "config_sentence_transformers.json"
LOWER_CASE_FILES = {"sentence_bert_config.json": {"do_lower_case": True}}


def build_modules(*class_names):
    return [
        {"type": f"sentence_transformers.models.{name}", "path": f"{index}_{name}" if index else ""}
        for index, name in enumerate(class_names)
    ]


DENSE_FILES = {"modules.json": build_modules("Transformer", "Pooling", "Dense", "Normalize")}


@pytest.fixture
def create_encoder(tiny_backbone, tmp_path):
    def create_directory(files, encoding="utf-8"):
        directory = shutil.copytree(tiny_backbone, tmp_path / "encoder")
        default_files = {"modules.json": build_modules("Transformer", "Pooling"), POOLING: {"pooling_mode": "mean"}}
        for filename, content in (default_files | files).items():
            (directory / filename).parent.mkdir(exist_ok=True)
            (directory / filename).write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return directory

    return create_directory


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (DENSE_FILES, r"modules\.json has a Dense module"),
        (
            {
                "modules.json": build_modules("Transformer", "WeightedLayerPooling", "Pooling"),
                "2_Pooling/config.json": {"pooling_mode": "mean"},
            },
            "has a WeightedLayerPooling module",
        ),
        ({"modules.json": [{"type": "custom_st.Transformer"}]}, r"has a custom_st\.Transformer module"),
        ({POOLING: {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}}, r"modes \['cls_token'\]"),
        ({POOLING: {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}}, "'mean_tokens', 'max_tokens'"),
        ({POOLING: {"pooling_mode": ["mean", "cls"]}}, r"modes \['mean', 'cls'\]"),
        ({POOLING: {"pooling_mode": "cls", "pooling_mode_mean_tokens": True}}, r"modes \['cls'\]"),
        ({ENCODER_CONFIG: {"prompts": {"query": "query: ", "document": ""}}}, "prompts {'query': 'query: '}"),
        ({POOLING: "{"}, r"1_Pooling/config\.json: .*JSON"),
        ({"modules.json": {}}, r"modules\.json: .*(array|list)"),
    ],
)
def test_load_unsupported_step_raises_with_cause(create_encoder, files, message):
    with pytest.raises(TopicstreamError, match=message):
        Classifier(create_encoder(files), "cpu")


def test_check_sentence_encoder_lower_case_is_rejected_only_with_cased_tokenizer(create_encoder):
    directory = create_encoder(LOWER_CASE_FILES)
    check_sentence_encoder(Checkpoint(str(directory)))
    tokenizer = json.loads((directory / "tokenizer.json").read_text())
    tokenizer["normalizer"]["lowercase"] = False
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(TopicstreamError, match="do_lower_case=true"):
        check_sentence_encoder(Checkpoint(str(directory)))


@pytest.mark.parametrize(
    "files",
    [
        {POOLING: {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False, "include_prompt": True}},
        {POOLING: {"pooling_mode": ["mean"]}},
        {"modules.json": build_modules("Transformer", "Pooling", "Normalize")},
        {ENCODER_CONFIG: {"prompts": {"query": "", "document": ""}, "default_prompt_name": None}},
    ],
)
def test_load_supported_steps_reach_the_probe(create_encoder, files):
    with pytest.raises(TopicstreamError, match="its AUC"):  # the weights are random
        Classifier(create_encoder(files, "utf-8-sig"), "cpu")


def test_load_model_directory_ignores_backbone_modules(create_encoder, tiny_model, tmp_path):
    manifest = Manifest(kind="embedding", name="model", backbone=str(create_encoder(DENSE_FILES)))
    save_model(tmp_path / "model", manifest, {})
    texts, labels = ["The bank rates fell."], ["finance", "sports"]
    expected = Classifier(tiny_model, "cpu").scores(texts, labels)
    assert Classifier(tmp_path / "model", "cpu").scores(texts, labels).tolist() == expected.tolist()
