"""The interface between the training loop and a model's training objective."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from topicstream.schemas.dataset import LabelledDataset
from topicstream.scorer.encoders.bert import Bert


class Task(nn.Module, ABC):
    network: Bert
    label_prefix = ""

    @property
    def device(self) -> torch.device:
        return self.network.embedding_norm.weight.device

    @abstractmethod
    def forward(self, rng: random.Random, batch_size: int) -> Tensor:
        """Sample `batch_size` examples with `rng` and return their loss."""

    def export_delta(self, lora_scale: float = 1.0) -> dict[str, Tensor]:
        """Return the trainable tensors as a delta for `save_model`, with each LoRA update scaled by `lora_scale`."""
        delta = {}
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                key = name.replace(".lora_A.default.weight", ".lora_a").replace(".lora_B.default.weight", ".lora_b")
                tensor = parameter.detach().cpu() * (lora_scale if key.endswith(".lora_b") else 1)
                delta[key] = tensor.to(torch.float16 if ".lora_" in key else torch.float32)
        return delta

    @abstractmethod
    def calibrate_delta(self, delta: dict[str, Tensor], datasets: Sequence[LabelledDataset]) -> dict[str, Tensor]:
        """Return `delta` with the score calibration applied. `datasets` is optional calibration data."""

    def inject_lora(self, rank: int) -> None:
        """Freeze `network` and add a trainable LoRA adapter of rank `rank` to each linear module of its layers."""
        from peft import LoraConfig, inject_adapter_in_model
        from peft.tuners.lora import LoraLayer

        config = LoraConfig(r=rank, lora_alpha=rank, target_modules=["qkv", "attention_output", "ffn_up", "ffn_down"])
        inject_adapter_in_model(config, self.network)
        for module in self.network.modules():
            if isinstance(module, LoraLayer):
                module.cast_input_dtype_enabled = False  # autocast would reverse the cast
