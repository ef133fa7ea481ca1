"""The transformers backend for sequence classifiers other than BERT, which runs on padded batches."""

from collections.abc import Sequence
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.batching import TokenIds, run_in_batches
from topicstream.scorer.encoders.onednn import convert_linear_layers
from topicstream.scorer.storage.checkpoint import Checkpoint


class TransformersRunner:
    """Runs `checkpoint` for inference, in float16 on CUDA and in float32 on the CPU."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        from transformers import AutoModelForSequenceClassification
        from transformers.utils.logging import set_tqdm_hook

        architectures = checkpoint.config.get("architectures", ())
        if not any(name.endswith("ForSequenceClassification") for name in architectures):
            raise TopicstreamError(
                f"The model {checkpoint.source!r} is neither an entailment model nor a BERT sentence encoder: "
                f"its config.json has architectures={list(architectures)}."
            )
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        previous_hook = set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
        try:
            # Before transformers 5.23, the DeBERTa module calls torch.jit.script, which torch 2.16 removed.
            with patch.object(torch.jit, "script", lambda function: function, create=True):
                network = AutoModelForSequenceClassification.from_pretrained(
                    checkpoint.source, trust_remote_code=False, weights_only=True, dtype=dtype
                )
        except ValueError as error:
            cause = str(error).splitlines()[0]
            raise TopicstreamError(f"Failed to load the model {checkpoint.source!r}: {cause}") from error
        finally:
            set_tqdm_hook(previous_hook)
        self.network = network.to(device).eval()
        self.device = device
        # Some other architectures access `Linear.weight` directly, which the oneDNN layer does not have.
        if network.config.model_type in ("bart", "roberta"):
            convert_linear_layers(network, dtype)

    @torch.inference_mode()
    def __call__(self, sequences: Sequence[TokenIds], second_segment_starts: Sequence[int]) -> Tensor:
        config = self.network.config

        def run_batch(indices: list[int]) -> Tensor:
            rows = [torch.tensor(sequences[index]) for index in indices]
            input_ids = pad_sequence(rows, batch_first=True, padding_value=config.pad_token_id or 0)
            positions = torch.arange(input_ids.shape[1])
            lengths = torch.tensor([[len(row)] for row in rows])
            inputs = {"input_ids": input_ids, "attention_mask": positions < lengths}
            if getattr(config, "type_vocab_size", 0) > 1:
                starts = torch.tensor([[second_segment_starts[index]] for index in indices])
                inputs["token_type_ids"] = positions >= starts
            logits: Tensor = self.network(**{key: value.long().to(self.device) for key, value in inputs.items()}).logits
            return logits.float()

        return run_in_batches(sequences, self.device, run_batch)
