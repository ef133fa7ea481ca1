"""The training loop, for one process or for all processes that torchrun or accelerate started."""

import math
import random
from collections.abc import Iterator
from pathlib import Path

import torch
from accelerate import Accelerator

from topicstream.schemas.errors import TopicstreamError
from topicstream.scorer.devices import has_cpu_feature
from topicstream.scorer.storage.atomic_write import write_atomically
from topicstream.training.recipes import Recipe
from topicstream.training.tasks.base import Task

CHECKPOINT_INTERVAL_STEPS = 25


def create_accelerator(device: torch.device) -> Accelerator:
    """Create an accelerator for `device`, with bfloat16 mixed precision unless it is a CPU without AVX-512 BF16."""
    is_cpu = device.type == "cpu"
    if device.index is not None:
        torch.cuda.set_device(device)
    return Accelerator(cpu=is_cpu, mixed_precision="no" if is_cpu and not has_cpu_feature("avx512_bf16") else "bf16")


def run_training_loop(
    task: Task, recipe: Recipe, seed: int, accelerator: Accelerator, checkpoint_path: Path, run_id: str
) -> Iterator[tuple[int, float]]:
    """Train `task` and yield (step, loss). Resume from `checkpoint_path` if it exists; it must match `run_id`.

    A step's batch and learning rate do not depend on earlier steps, so a resumed run ends with the same weights as an
    uninterrupted run.
    """
    task.to(accelerator.device).train()
    if accelerator.mixed_precision == "bf16":
        for module in task.modules():
            if isinstance(module, torch.nn.Linear) and not module.weight.requires_grad:
                module.bfloat16()  # otherwise autocast converts the frozen weights on every step
    parameters = {name: parameter for name, parameter in task.named_parameters() if parameter.requires_grad}
    optimizer = torch.optim.AdamW(parameters.values(), lr=recipe.learning_rate, fused=True)
    last_completed_step = 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, map_location=accelerator.device, weights_only=True)
        if checkpoint["run"] != run_id:
            raise TopicstreamError(
                f"{checkpoint_path} is from a run with other data or settings. Delete it, or choose another --out."
            )
        task.load_state_dict(checkpoint["weights"], strict=False)
        optimizer.load_state_dict(checkpoint["optimizer"])
        last_completed_step = checkpoint["step"]
    model = accelerator.prepare(task)
    process_batch_size = math.ceil(recipe.batch_size / accelerator.num_processes)

    for step in range(last_completed_step + 1, recipe.step_count + 1):
        rng = random.Random(f"{seed} {step} {accelerator.process_index}")
        torch.manual_seed(rng.getrandbits(63))
        optimizer.param_groups[0]["lr"] = _compute_learning_rate(recipe, step)
        loss = model(rng, process_batch_size)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(parameters.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        yield step, loss.item()
        if step % CHECKPOINT_INTERVAL_STEPS == 0 and accelerator.is_main_process:
            checkpoint = {"run": run_id, "step": step, "weights": parameters, "optimizer": optimizer.state_dict()}
            with write_atomically(checkpoint_path) as temporary_path:
                torch.save(checkpoint, temporary_path)


def _compute_learning_rate(recipe: Recipe, step: int) -> float:
    """Return the learning rate for `step`, which starts at 1. Warm-up takes the first 5% of `recipe.step_count`."""
    if not recipe.linear_decay:
        return recipe.learning_rate
    warmup_step_count = max(1, recipe.step_count // 20)
    decay_factor = (recipe.step_count + 1 - step) / (recipe.step_count + 1 - warmup_step_count)
    return recipe.learning_rate * min(step / warmup_step_count, decay_factor)
