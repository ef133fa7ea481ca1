"""The training hyperparameters of each model."""

from dataclasses import dataclass
from typing import Literal

from topicstream.scorer.model_names import FAST_MODEL, PAIR_MODEL

DEFAULT_ROW_LIMIT = 1000  # per dataset, for calibration and learning curves


@dataclass(frozen=True, kw_only=True)
class Recipe:
    kind: Literal["pair", "embedding"]
    backbone: str
    step_count: int
    batch_size: int  # the total over all processes
    max_tokens: int
    learning_rate: float
    linear_decay: bool = True  # warm up, then decay linearly to zero; if False, the learning rate is constant
    lora_rank: int = 0  # 0 trains every weight
    dropout: float = 0.0
    lora_scale: float = 1.0  # multiplies the saved LoRA update; a lower value keeps the model closer to the backbone
    balanced_sampling: bool = False  # for kind="pair": see `tasks.entailment.compute_balanced_weights`


_BERT_MODEL_ID = "google-bert/bert-base-uncased"

RECIPES = {
    FAST_MODEL: Recipe(
        kind="embedding",
        backbone="sentence-transformers/all-MiniLM-L6-v2",
        step_count=1100,
        batch_size=384,
        max_tokens=96,
        learning_rate=1.5e-3,
        lora_rank=64,
        lora_scale=0.7,
    ),
    PAIR_MODEL: Recipe(
        kind="pair",
        backbone=_BERT_MODEL_ID,
        step_count=400,
        batch_size=32,
        max_tokens=72,
        learning_rate=3e-4,
        lora_rank=16,
        balanced_sampling=True,
    ),
    "paper": Recipe(
        kind="pair",
        backbone=_BERT_MODEL_ID,
        step_count=1500,
        batch_size=64,
        max_tokens=128,
        learning_rate=5e-5,
        linear_decay=False,
        dropout=0.1,
    ),
}
