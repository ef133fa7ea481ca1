import pytest
import torch
from transformers import (
    AutoTokenizer,
    BertConfig,
    BertForSequenceClassification,
    RobertaConfig,
    RobertaForSequenceClassification,
)


@pytest.fixture(scope="session")
def create_bert_checkpoint(tmp_path_factory, tiny_backbone):
    """Return a function that saves a tiny BERT classifier and returns its directory and the transformers model."""

    def create_checkpoint(output_names=("entailment", "not_entailment")):
        torch.manual_seed(0)
        id2label = dict(enumerate(output_names))
        config = BertConfig.from_pretrained(tiny_backbone, id2label=id2label, initializer_range=0.3)
        model = BertForSequenceClassification(config).eval()
        directory = tmp_path_factory.mktemp("checkpoint")
        model.save_pretrained(directory)
        AutoTokenizer.from_pretrained(tiny_backbone).save_pretrained(directory)
        return directory, model

    return create_checkpoint


@pytest.fixture(scope="session")
def roberta_checkpoint(tmp_path_factory, tiny_backbone):
    """Save a tiny RoBERTa NLI model, and return its directory and the transformers model."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    id2label = dict(enumerate(["entailment", "neutral", "contradiction"]))
    config = RobertaConfig(vocab_size=200, pad_token_id=0, initializer_range=0.3, id2label=id2label, **sizes)
    model = RobertaForSequenceClassification(config).eval()
    directory = tmp_path_factory.mktemp("roberta")
    model.save_pretrained(directory)
    AutoTokenizer.from_pretrained(tiny_backbone).save_pretrained(directory)
    return directory, model
