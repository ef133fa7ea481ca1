"""Writes models with the real architectures and random weights. Inference time does not depend on the weights."""

import shutil
from pathlib import Path

from transformers import BertConfig, BertForSequenceClassification, BertModel, PreTrainedTokenizerFast

from topicstream.scorer.model_names import FAST_MODEL, PAIR_MODEL
from topicstream.scorer.storage.loading import BUNDLED_MODELS_DIRECTORY
from topicstream.scorer.storage.model_directory import WEIGHTS_FILENAME, Manifest, save_model


def write_random_models(directory: Path, tokenizer_path: Path) -> None:
    """Write the transformers checkpoints `minilm` and `bert` to `directory`, and both bundled models based on them."""
    minilm = BertModel(BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536))
    bert = BertForSequenceClassification(BertConfig(id2label={0: "entailment", 1: "contradiction"}))
    bert.config.label2id = {"entailment": 0, "contradiction": 1}
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(tokenizer_path),
        pad_token="[PAD]",
        model_max_length=512,
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
    )
    for name, kind, backbone, network in (
        (FAST_MODEL, "embedding", "minilm", minilm),
        (PAIR_MODEL, "pair", "bert", bert),
    ):
        network.save_pretrained(directory / backbone)
        tokenizer.save_pretrained(directory / backbone)
        save_model(directory / name, Manifest(kind=kind, name=name, backbone=str(directory / backbone)), {})
        shutil.copy(BUNDLED_MODELS_DIRECTORY / name / WEIGHTS_FILENAME, directory / name)
