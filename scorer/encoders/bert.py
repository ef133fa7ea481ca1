"""BERT over packed sequences. Training, CUDA inference and the ONNX export all use this definition."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.batching import PackedBatch


@dataclass(frozen=True)
class BertConfig:
    """The BERT hyperparameters. The field names are keys of a Hugging Face config.json."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12


def compute_attention(qkv: Tensor, batch: PackedBatch) -> Tensor:
    """Apply self-attention within each sequence of `batch`.

    `qkv` has shape [token_count, 3, head_count, head_size], and the result has shape [token_count, hidden_size].
    """
    if qkv.is_cuda:
        from torch.nn.attention.varlen import varlen_attn  # imports torch's compiler, which takes seconds

        query, key, value = qkv.unbind(1)
        offsets, max_length = batch.offsets, max(batch.lengths)
        output: Tensor = varlen_attn(query, key, value, offsets, offsets, max_length, max_length)  # type: ignore[assignment]
        return output.flatten(1)
    if len(batch.lengths) == 1:  # this branch uses no length value, so a traced export accepts any sequence length
        return _compute_equal_length_attention(qkv[None])
    shapes = batch.group_equal_lengths()
    chunks = qkv.split([sequence_count * length for sequence_count, length in shapes])
    return torch.cat(
        [
            _compute_equal_length_attention(chunk.unflatten(0, shape))
            for chunk, shape in zip(chunks, shapes, strict=True)
        ]
    )


def _compute_equal_length_attention(qkv: Tensor) -> Tensor:
    """Apply self-attention to `qkv` of shape [sequence_count, length, 3, head_count, head_size]."""
    query, key, value = qkv.float().permute(2, 0, 3, 1, 4).unbind()
    with torch.autocast("cpu", enabled=False):  # on the CPU, attention is slower in bfloat16 than in float32
        return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2).flatten(0, 1)


class BertLayer(nn.Module):
    def __init__(self, config: BertConfig, dropout: float) -> None:
        super().__init__()
        hidden_size = config.hidden_size
        self.qkv_shape = (-1, 3, config.num_attention_heads, hidden_size // config.num_attention_heads)
        self.qkv = nn.Linear(hidden_size, 3 * hidden_size)
        self.attention_output = nn.Linear(hidden_size, hidden_size)
        self.attention_norm = nn.LayerNorm(hidden_size, config.layer_norm_eps)
        self.ffn_up = nn.Linear(hidden_size, config.intermediate_size)
        self.ffn_down = nn.Linear(config.intermediate_size, hidden_size)
        self.ffn_norm = nn.LayerNorm(hidden_size, config.layer_norm_eps)
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden_states: Tensor, batch: PackedBatch, token_indices: Tensor | None = None) -> Tensor:
        context = compute_attention(self.qkv(hidden_states).view(self.qkv_shape), batch)
        if token_indices is not None:
            hidden_states, context = hidden_states[token_indices], context[token_indices]
        hidden_states = self.attention_norm(hidden_states + self.dropout(self.attention_output(context)))
        feed_forward_output = self.ffn_down(F.gelu(self.ffn_up(hidden_states)))
        output: Tensor = self.ffn_norm(hidden_states + self.dropout(feed_forward_output))
        return output


class Bert(nn.Module):
    def __init__(self, config: BertConfig, dropout: float = 0.0) -> None:
        super().__init__()
        self.config = config
        # The embeddings are uninitialised, because random initialisation on the meta device imports torch's compiler.
        self.word_embeddings, self.position_embeddings, self.token_type_embeddings = (
            nn.Embedding.from_pretrained(torch.empty(row_count, config.hidden_size), freeze=False)
            for row_count in (config.vocab_size, config.max_position_embeddings, config.type_vocab_size)
        )
        self.embedding_norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(BertLayer(config, dropout) for _ in range(config.num_hidden_layers))

    @classmethod
    def from_state_dict(cls, state_dict: Mapping[str, Tensor], config: BertConfig, **options: Any) -> Self:
        """Build a frozen network that uses the tensors of `state_dict` directly, without allocating initial weights."""
        with torch.device("meta"):
            network = cls(config, **options)
        try:
            missing_keys = network.load_state_dict(state_dict, strict=False, assign=True).missing_keys
        except RuntimeError as error:
            raise TopicstreamError(f"The model's tensor shapes do not match its config.json: {config}.") from error
        if missing_keys:
            raise TopicstreamError(f"The model's weights are missing the tensor {missing_keys[0]}.")
        return network.requires_grad_(False)

    def compute_hidden_states(self, batch: PackedBatch, token_indices: Tensor | None = None) -> Tensor:
        """Return the last layer's output for every token of `batch`, or only for `token_indices`.

        With `token_indices`, the last layer skips the other tokens in every step after attention.
        """
        embeddings = (
            self.word_embeddings(batch.input_ids)
            + self.position_embeddings(batch.position_ids)
            + self.token_type_embeddings(batch.token_type_ids)
        )
        hidden_states = self.dropout(self.embedding_norm(embeddings))
        for layer in self.layers[:-1]:
            hidden_states = layer(hidden_states, batch)
        output: Tensor = self.layers[-1](hidden_states, batch, token_indices)
        return output


class TextEncoder(Bert):
    """Outputs one mean-pooled, L2-normalised embedding per sequence."""

    def forward(self, batch: PackedBatch) -> Tensor:
        hidden_states = self.compute_hidden_states(batch)
        if len(batch.lengths) == 1:
            means = hidden_states.mean(0, keepdim=True)
        else:
            token_indices = torch.arange(len(hidden_states), device=hidden_states.device, dtype=batch.offsets.dtype)
            means = F.embedding_bag(token_indices, hidden_states, batch.offsets[:-1], mode="mean")
        return F.normalize(means.float(), dim=-1)


class PairEncoder(Bert):
    """Outputs `class_count` logits per sequence of the form `[CLS] text [SEP] label [SEP]`."""

    def __init__(self, config: BertConfig, dropout: float = 0.0, class_count: int = 2) -> None:
        super().__init__(config, dropout)
        self.pooler = nn.Linear(config.hidden_size, config.hidden_size)
        self.classifier = nn.Linear(config.hidden_size, class_count)

    def forward(self, batch: PackedBatch) -> Tensor:
        cls_states = self.compute_hidden_states(batch, token_indices=batch.offsets[:-1])
        logits: Tensor = self.classifier(self.dropout(self.pooler(cls_states).tanh()))
        return logits.float()
