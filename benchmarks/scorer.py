"""Compares the scorer with its alternatives: `python -m benchmarks.scorer TEXTS.jsonl`. Needs no Kafka library."""

import argparse
import gc
import multiprocessing
import os
import random
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice, product
from pathlib import Path

import torch

from benchmarks import contenders
from benchmarks.contenders import LoadContender, ModelConfig
from benchmarks.texts import read_texts
from topicstream import Taxonomy
from topicstream.scorer.model_names import CASCADE_MODEL, FAST_MODEL, PAIR_MODEL

MINILM_MODEL_ID = "sentence-transformers/all-MiniLM-L6-v2"
LARGE_LABEL_COUNTS = (100, 1_000, 10_000)
MIN_MEASUREMENT_SECONDS = 4


@dataclass(frozen=True, eq=False)
class BenchmarkCase:
    name: str
    load_contender: LoadContender
    config: ModelConfig
    texts: list[str]

    @property
    def label_count(self) -> int:
        return len(self.config.taxonomy.labels)

    def __str__(self) -> str:
        return f"{self.name}, {self.label_count} labels"


Comparison = tuple[BenchmarkCase, BenchmarkCase]
"""A topicstream case and its baseline."""


def generate_taxonomy(texts: Sequence[str], label_count: int) -> Taxonomy:
    """Generate `label_count` labels, each named with one or two random words from `texts`."""
    rng = random.Random(0)
    words = sorted({word.lower() for text in texts for word in text.split() if word.isalpha() and len(word) > 3})
    names = [" ".join(rng.choices(words, k=rng.randint(1, 2))) for _ in range(label_count)]
    return Taxonomy(labels=[{"id": str(index), "name": name} for index, name in enumerate(names)])


def measure_best_throughput(load_contender: LoadContender, config: ModelConfig, texts: list[str]) -> tuple[float, str]:
    """Return the texts per second and the description of the contender's fastest configuration.

    Each configuration classifies `texts` repeatedly for MIN_MEASUREMENT_SECONDS, and its fastest pass is used.
    """
    throughputs = {}
    for description, classify_texts in load_contender(config):
        classify_texts(texts[: len(texts) // 4] or ["Warm up."])
        gc.freeze()  # otherwise each full collection traverses the objects of every imported library
        pass_seconds: list[float] = []
        while sum(pass_seconds) < MIN_MEASUREMENT_SECONDS:
            start_time = time.perf_counter()
            classify_texts(texts)
            pass_seconds.append(time.perf_counter() - start_time)
        throughputs[description] = len(texts) / min(pass_seconds)
    return max((throughput, description) for description, throughput in throughputs.items())


def build_comparisons(texts: list[str], options: argparse.Namespace, model_directory: Path) -> list[Comparison]:
    """Pair each topicstream case with its baselines. Models with random weights are written to `model_directory`."""
    from benchmarks.random_models import write_random_models
    from topicstream.scorer.devices import has_cpu_feature
    from topicstream.scorer.storage.checkpoint import Checkpoint

    device, is_cpu = options.device, options.device == "cpu"
    text_counts = (600, 12) if is_cpu else (20_000, 600)
    large_sample, small_sample = (list(islice(cycle(texts), count)) for count in text_counts)
    dtypes = ["float32", *["bfloat16"] * has_cpu_feature("avx512_bf16")] if is_cpu else ["float16"]
    write_random_models(model_directory, options.offline or Checkpoint(MINILM_MODEL_ID).require_file("tokenizer.json"))
    local_models = [str(model_directory / name) for name in (FAST_MODEL, PAIR_MODEL, "minilm")]
    fast_model, pair_model, minilm_model = (
        local_models if options.offline else (FAST_MODEL, PAIR_MODEL, MINILM_MODEL_ID)
    )
    bert_model = str(model_directory / "bert")
    four_labels, ten_labels = generate_taxonomy(texts, 4), generate_taxonomy(texts, 10)

    def build_topicstream_case(name: str, model: str, taxonomy: Taxonomy, sample: list[str]) -> BenchmarkCase:
        return BenchmarkCase(name, contenders.load_topicstream, ModelConfig(model, taxonomy, device), sample)

    def expand_dtypes(case: BenchmarkCase) -> list[BenchmarkCase]:
        return [
            replace(case, name=f"{case.name}, {dtype}", config=replace(case.config, dtype=dtype)) for dtype in dtypes
        ]

    minilm_config = ModelConfig(minilm_model, four_labels, device)
    bi_encoder_baselines = expand_dtypes(
        BenchmarkCase("sentence-transformers", contenders.load_sentence_transformers, minilm_config, large_sample)
    )
    if is_cpu:
        bi_encoder_baselines.append(
            BenchmarkCase("ONNX Runtime, int8", contenders.load_onnx_int8, minilm_config, large_sample)
        )
    bert_config = ModelConfig(bert_model, ten_labels, device)
    cross_encoder_baselines = expand_dtypes(
        BenchmarkCase("pipeline", contenders.load_zero_shot_pipeline, bert_config, small_sample)
    )
    four_label_case = build_topicstream_case(FAST_MODEL, fast_model, four_labels, large_sample)
    large_taxonomy_cases = [
        build_topicstream_case(FAST_MODEL, fast_model, generate_taxonomy(texts, label_count), large_sample)
        for label_count in LARGE_LABEL_COUNTS
    ]
    cross_encoder_cases = [
        build_topicstream_case(PAIR_MODEL, pair_model, ten_labels, small_sample),
        build_topicstream_case("the pipeline's checkpoint as --model", bert_model, ten_labels, small_sample),
    ]
    comparisons = [
        *product([four_label_case], bi_encoder_baselines),
        *product(large_taxonomy_cases, [four_label_case]),
        *product(cross_encoder_cases, cross_encoder_baselines),
    ]
    if options.taxonomy and not options.offline:  # the number of pairs that the cascade rescores depends on the weights
        from topicstream import read_taxonomy

        taxonomy = read_taxonomy(options.taxonomy)
        cascade_sample, pair_sample = large_sample[: 4 * len(small_sample)], small_sample[: len(small_sample) // 12]
        cascade_case = build_topicstream_case(CASCADE_MODEL, CASCADE_MODEL, taxonomy, cascade_sample)
        comparisons.append((cascade_case, build_topicstream_case(PAIR_MODEL, pair_model, taxonomy, pair_sample)))
    return comparisons


def run_comparisons(comparisons: list[Comparison], name_filter: str, round_count: int) -> dict[BenchmarkCase, float]:
    """Return the best throughput in `round_count` rounds of each case whose name contains `name_filter`.

    The cases are interleaved, so that a temporary slowdown of the machine does not bias a ratio.
    """
    cases = [case for case in dict.fromkeys(chain.from_iterable(comparisons)) if name_filter in str(case)]
    throughputs = dict.fromkeys(cases, 0.0)
    for case in cases * round_count:
        # topicstream's commands set the PASSIVE policy. It would slow down the alternatives, so they use the default.
        os.environ.pop("OMP_WAIT_POLICY", None)
        if case.load_contender is contenders.load_topicstream:
            os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            future = executor.submit(measure_best_throughput, case.load_contender, case.config, case.texts)
            throughput, description = future.result()
        throughputs[case] = max(throughputs[case], throughput)
        print(f"{case!s:50}{throughput:12,.2f} texts/s  ({description}; best {throughputs[case]:,.2f})", flush=True)
    for case, baseline in comparisons:
        if case in throughputs and baseline in throughputs:
            print(f"{throughputs[case] / throughputs[baseline]:7.2f}x  {case}  /  {baseline}")
    return throughputs


def plot_throughputs(throughputs: dict[BenchmarkCase, float], path: Path) -> None:
    """Plot throughput against label count, with one series per case name, and save the figure to `path`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(case.name for case in throughputs):
        points = sorted((case.label_count, throughput) for case, throughput in throughputs.items() if case.name == name)
        axes.loglog(*zip(*points, strict=True), marker="o", label=name)
    axes.set(xlabel="Labels", ylabel="Texts per second")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def report_peak_matmul_throughput(device: str) -> None:
    """Print the highest throughput of a large matrix multiplication on `device`, for each dtype."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device) * 20
    cpu_kernels = {"int8": (torch._int_mm, torch.int8), "bfloat16": (torch.mm, torch.bfloat16)}
    kernels = cpu_kernels if device == "cpu" else {"float16": (torch.mm, torch.float16)}
    for name, (matmul, dtype) in kernels.items():
        operand, pass_seconds = matrix.to(dtype), []
        for _ in range(8):
            start_time = time.perf_counter()
            matmul(operand, operand.T)[0, 0].item()
            pass_seconds.append(time.perf_counter() - start_time)
        print(f"Peak in {name}: {2 * size**3 / min(pass_seconds) / 1e12:.2f} tera-operations per second")


def main() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--offline", type=Path, metavar="TOKENIZER.json", help="use random weights and this tokenizer")
    parser.add_argument("--taxonomy", type=Path, help="a large real taxonomy, for the cascade")
    parser.add_argument("--only", default="", help="run only the cases whose names contain this string")
    parser.add_argument("--rounds", type=int, default=3, help="the number of measurements per case")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="plot throughput against the number of labels")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as model_directory:
        comparisons = build_comparisons(read_texts(options.texts), options, Path(model_directory))
        throughputs = run_comparisons(comparisons, options.only, options.rounds)
    report_peak_matmul_throughput(options.device)
    if options.plot:
        plot_throughputs(throughputs, options.plot)
    return options


if __name__ == "__main__":
    main()
