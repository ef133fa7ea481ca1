"""A model directory's languages come from its manifest, and a checkpoint's from its model card."""

import json
import shutil

import pytest

from topicstream import Classifier, TopicstreamError
from topicstream.scorer.model_names import FAST_MODEL, PAIR_MODEL
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.storage.loading import BUNDLED_MODELS_DIRECTORY
from topicstream.scorer.storage.model_card import read_languages
from topicstream.scorer.storage.model_directory import MANIFEST_FILENAME, Manifest, read_manifest, save_model

MOSTLY_CYRILLIC_TEXT = "rain Сегодня идёт дождь"


@pytest.fixture
def german_backbone(tiny_backbone, tmp_path):
    directory = shutil.copytree(tiny_backbone, tmp_path / "backbone")
    (directory / "README.md").write_text("---\nlanguage: de\n---\n")
    return directory


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ("language: en", {"en"}),
        ("license: mit\nlanguage:\n- en\n- no\n- pt-BR\n- ceb", {"en", "no", "pt"}),
        ("language: [multilingual, de, fr]\nlanguage_bcp47: [zh-cn, zh-tw]", {"de", "fr", "zh"}),
        ("language: multilingual", None),
        ("language: [multilingual, en]", None),
        ("language: [en, deu]", None),
        ("language: English", None),
        ("language: {en: true}", None),
        ("language: []", None),
        ("language: [en", None),
        ("license: mit", None),
        ("plain text", None),
    ],
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_read_languages_model_card_returns_specific_codes(tmp_path, metadata, expected, encoding, newline):
    card = f"---\n{metadata}\n---\n# Modèle\n---\nlanguage: fi\n---\n"
    (tmp_path / "README.md").write_text(card, encoding=encoding, newline=newline)
    assert read_languages(Checkpoint(str(tmp_path))) == expected


def test_read_languages_card_without_metadata_returns_none(tmp_path):
    (tmp_path / "README.md").write_text("# Model\n---\nlanguage: fi\n---\n")
    assert read_languages(Checkpoint(str(tmp_path))) is None


@pytest.mark.parametrize("model_name", [FAST_MODEL, PAIR_MODEL])
def test_read_manifest_bundled_model_declares_english(model_name):
    assert read_manifest(Checkpoint(str(BUNDLED_MODELS_DIRECTORY / model_name))).languages == {"en"}


def test_save_model_languages_are_sorted(tmp_path):
    languages = ["ar", "de", "en", "fr", "ru", "zh"]
    save_model(tmp_path, Manifest(kind="pair", name="model", backbone="backbone", languages=languages[::-1]), {})
    assert json.loads((tmp_path / MANIFEST_FILENAME).read_text())["languages"] == languages


@pytest.mark.parametrize("languages", [[], ["English"], ["EN"], "en"])
def test_read_manifest_invalid_languages_raises(tmp_path, languages):
    manifest = {"kind": "pair", "name": "model", "backbone": "backbone", "languages": languages}
    (tmp_path / MANIFEST_FILENAME).write_text(json.dumps(manifest))
    with pytest.raises(TopicstreamError, match=r"topicstream\.json: languages"):
        read_manifest(Checkpoint(str(tmp_path)))


@pytest.mark.parametrize(("manifest_languages", "expected"), [(["ru", "en"], {"en", "ru"}), (None, None)])
def test_load_directory_ignores_backbone_card(german_backbone, tmp_path, manifest_languages, expected):
    manifest = Manifest(kind="embedding", name="model", backbone=str(german_backbone), languages=manifest_languages)
    save_model(tmp_path / "model", manifest, {})
    assert Classifier(tmp_path / "model", "cpu").model.languages == expected


def test_load_checkpoint_with_languages_skips_script_check(create_bert_checkpoint):
    directory, _ = create_bert_checkpoint()
    (directory / "README.md").write_text("---\nlanguage: [en, ru]\n---\n")
    model = Classifier(directory, "cpu").model
    assert model.languages == {"en", "ru"}
    assert not model.tokenize_texts([MOSTLY_CYRILLIC_TEXT])[0].unreadable


def test_load_directory_without_languages_keeps_script_check(tiny_model):
    model = Classifier(tiny_model, "cpu").model
    assert model.languages is None
    assert model.tokenize_texts([MOSTLY_CYRILLIC_TEXT])[0].unreadable
