"""topicstream and its alternatives behind one interface. Each yields one classify function per configuration."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from topicstream import Taxonomy

ClassifyFunction = Callable[[Sequence[str]], object]
Configurations = Iterator[tuple[str, ClassifyFunction]]
"""Pairs of a configuration's description and its classify function."""


@dataclass(frozen=True)
class ModelConfig:
    model: str
    taxonomy: Taxonomy
    device: str
    dtype: str = "float32"

    @property
    def label_names(self) -> list[str]:
        return [label.name for label in self.taxonomy.labels]


LoadContender = Callable[[ModelConfig], Configurations]


def load_topicstream(config: ModelConfig) -> Configurations:
    from topicstream import Classifier

    classifier = Classifier(config.model, config.device)
    yield "defaults", lambda texts: classifier.classify(texts, config.taxonomy)


def load_sentence_transformers(config: ModelConfig) -> Configurations:
    from sentence_transformers import SentenceTransformer

    dtype = getattr(torch, config.dtype)
    model = SentenceTransformer(config.model, device=config.device, model_kwargs={"dtype": dtype})
    label_vectors = model.encode(config.label_names, convert_to_tensor=True, normalize_embeddings=True)
    for batch_size in (16, 64) if config.device == "cpu" else (256, 1024, 4096):

        def classify_texts(texts: Sequence[str], batch_size: int = batch_size) -> object:
            vectors = model.encode(
                list(texts), batch_size=batch_size, convert_to_tensor=True, normalize_embeddings=True
            )
            top_k = (vectors @ label_vectors.T).topk(min(5, len(label_vectors)))
            return top_k.values.tolist(), top_k.indices.tolist()

        yield f"batch {batch_size}", classify_texts


def load_zero_shot_pipeline(config: ModelConfig) -> Configurations:
    import transformers

    pipeline = transformers.pipeline(
        "zero-shot-classification", config.model, device=config.device, dtype=getattr(torch, config.dtype)
    )
    for batch_size in (10, 40) if config.device == "cpu" else (128, 512, 2048):

        def classify_texts(texts: Sequence[str], batch_size: int = batch_size) -> object:
            return pipeline(
                sorted(texts, key=len),
                config.label_names,
                hypothesis_template="{}",
                multi_label=True,
                batch_size=batch_size,
            )

        yield f"batch {batch_size}, sorted by length", classify_texts


def load_onnx_int8(config: ModelConfig) -> Configurations:
    import onnxruntime
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(config.model)
    onnx_model = export_int8_encoder(config.model)
    core_count = os.cpu_count() or 1
    for batch_size, thread_count in ((16, 1), (8, core_count), (1, core_count)):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = core_count // thread_count
        session = onnxruntime.InferenceSession(onnx_model, options)
        executor = ThreadPoolExecutor(thread_count)

        def encode_texts(texts: Sequence[str], batch_size=batch_size, session=session, executor=executor) -> np.ndarray:
            def encode_batch(batch: list[list[int]]) -> np.ndarray:
                ids = np.array([sequence + [0] * (len(batch[-1]) - len(sequence)) for sequence in batch])
                return session.run(None, {"ids": ids, "mask": (ids > 0).astype(np.int64)})[0]

            sequences = sorted(tokenizer(list(texts), truncation=True, max_length=256)["input_ids"], key=len)
            batches = [sequences[start : start + batch_size] for start in range(0, len(sequences), batch_size)]
            return np.concatenate(list(executor.map(encode_batch, batches)))

        label_vectors = encode_texts(config.label_names)

        def classify_texts(texts: Sequence[str], encode_texts=encode_texts, label_vectors=label_vectors) -> object:
            scores = torch.from_numpy(encode_texts(texts)) @ torch.from_numpy(label_vectors).T
            return scores.topk(min(5, len(label_vectors)))

        yield f"batch {batch_size}, sorted by length, {thread_count} calling threads", classify_texts


def export_int8_encoder(model: str) -> bytes:
    """Export transformers' implementation of `model` to ONNX, then fuse and quantize it with ONNX Runtime's tools."""
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModel

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = AutoModel.from_pretrained(model, attn_implementation="eager")

        def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            embeddings = self.bert.embeddings(ids, torch.zeros_like(ids))
            attention_bias = (1.0 - mask[:, None, None, :].float()) * -10_000
            hidden_states = self.bert.encoder(embeddings, attention_bias).last_hidden_state
            return torch.nn.functional.normalize((hidden_states * mask[..., None]).sum(1))

    with tempfile.TemporaryDirectory() as directory:
        float_path, int8_path = str(Path(directory, "float32.onnx")), Path(directory, "int8.onnx")
        dynamic_axes = {"ids": [0, 1], "mask": [0, 1]}
        example_inputs = (torch.ones(2, 8, dtype=torch.long),) * 2
        torch.onnx.export(
            Encoder().eval(),
            example_inputs,
            float_path,
            dynamo=False,
            opset_version=17,
            input_names=list(dynamic_axes),
            dynamic_axes=dynamic_axes,
        )
        fused_model = optimize_model(float_path, "bert", opt_level=0).model
        fused_model.opset_import.add(domain="com.microsoft", version=1)
        quantize_dynamic(fused_model, int8_path, extra_options={"DefaultTensorType": 1})
        return int8_path.read_bytes()
