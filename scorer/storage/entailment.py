"""Loading of third-party entailment checkpoints: CogComp/ZeroShotWiki (the original TE-Wiki) and NLI models."""

import json

import torch

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.encoders.bert import PairEncoder
from topicstream.scorer.encoders.packed import TorchRunner
from topicstream.scorer.encoders.padded import TransformersRunner
from topicstream.scorer.models.cross_encoder import (
    ENTAILMENT_INDEX,
    CrossEncoderModel,
    PairRunner,
    build_entailment_function,
)
from topicstream.scorer.storage.checkpoint import Checkpoint
from topicstream.scorer.tokenization import WindowTokenizer

ZERO_SHOT_WIKI_MODEL_ID = "cogcomp/zeroshotwiki"  # lower-cased; its config.json does not name its outputs
NLI_TEMPLATE = "This example is {}."


def load_entailment_model(name: str, checkpoint: Checkpoint, device: torch.device) -> CrossEncoderModel:
    """Load `checkpoint`, a sequence classifier, as a cross-encoder called `name`."""
    tokenizer = WindowTokenizer(checkpoint.load_tokenizer())
    runner: PairRunner
    if checkpoint.is_bert:
        state_dict = checkpoint.load_state_dict()
        if "classifier.bias" not in state_dict:
            raise TopicstreamError(
                f"The model {checkpoint.source!r} is neither an entailment model nor a sentence encoder: "
                "it has no classifier.bias tensor and no 1_Pooling/config.json."
            )
        class_count = len(state_dict["classifier.bias"])
        network = PairEncoder.from_state_dict(state_dict, checkpoint.load_bert_config(), class_count=class_count)
        runner = TorchRunner(network, device, exact=True)
    else:
        runner = TransformersRunner(checkpoint, device)
        class_count = runner.network.config.num_labels
    # A two-class BERT has TE-Wiki's architecture, and TE-Wiki's hypothesis is the label without a template.
    template = "{}" if checkpoint.is_bert and class_count == 2 else NLI_TEMPLATE
    compute_log_odds = build_entailment_function(runner, *_get_output_indices(checkpoint, class_count))
    return CrossEncoderModel(name, device, tokenizer, compute_log_odds, template)


def _get_output_indices(checkpoint: Checkpoint, class_count: int) -> tuple[int, int]:
    """Return the indices of the entailment and contradiction logits, from `id2label` in config.json."""
    id2label = checkpoint.config.get("id2label", {})
    names = {int(index): str(name).lower() for index, name in id2label.items()}
    entailment_index = next((index for index, name in names.items() if name.startswith("entail")), None)
    contradiction_index = next((index for index, name in names.items() if name.startswith("contradict")), None)
    if class_count == 2:
        if entailment_index is None and checkpoint.source.lower() == ZERO_SHOT_WIKI_MODEL_ID:
            entailment_index = ENTAILMENT_INDEX
        contradiction_index = None if entailment_index is None else 1 - entailment_index
    if entailment_index is None or contradiction_index is None:
        example = ["entailment", "not_entailment"] if class_count == 2 else ["entailment", "neutral", "contradiction"]
        raise TopicstreamError(
            f"id2label in the config.json of {checkpoint.source!r} must name the entailment and contradiction "
            f"outputs, but is {json.dumps(id2label) if id2label else 'missing'}. In a local copy of the model, name "
            f'the outputs in the order that it was trained with, for example "id2label": '
            f"{json.dumps(dict(enumerate(example)))}."
        )
    return entailment_index, contradiction_index
