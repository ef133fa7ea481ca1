"""Bootstrap confidence intervals. A resample is represented as one weight per row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
CountArray = NDArray[np.integer | np.bool_]

BOOTSTRAP_RESAMPLE_COUNT = 1000


@dataclass(frozen=True)
class Estimate:
    """A metric in [0, 1] and the bounds of its 95% confidence interval. The field names are published as JSON keys."""

    value: float
    low: float
    high: float


def estimate_statistics(compute_statistics: Callable[[FloatArray], FloatArray], row_count: int) -> list[Estimate]:
    """Estimate each value that `compute_statistics` returns for a vector of row weights. NaN means undefined."""
    rng = np.random.default_rng(0)
    resamples = (rng.integers(row_count, size=row_count) for _ in range(BOOTSTRAP_RESAMPLE_COUNT))
    samples = np.array([compute_statistics(np.bincount(indices, minlength=row_count) * 1.0) for indices in resamples])
    return list(map(_build_estimate, compute_statistics(np.ones(row_count)), samples.T))


def estimate_ratios(ratios: Sequence[tuple[CountArray, CountArray]]) -> list[Estimate | None]:
    """Estimate the ratio of sums for each pair of per-row numerators and denominators. 0 / 0 gives None."""
    numerators, denominators = (np.array(counts, dtype=float) for counts in zip(*ratios, strict=True))

    def compute_ratios(weights: FloatArray) -> FloatArray:
        with np.errstate(invalid="ignore"):
            return np.asarray((numerators @ weights) / (denominators @ weights))

    estimates = estimate_statistics(compute_ratios, numerators.shape[1])
    return [None if np.isnan(estimate.value) else estimate for estimate in estimates]


def estimate_proportion(values: NDArray[np.bool_]) -> Estimate | None:
    return estimate_ratios([(values, np.ones_like(values))])[0]


def _build_estimate(value: float, samples: FloatArray) -> Estimate:
    defined_samples = samples[~np.isnan(samples)]
    low, high = np.percentile(defined_samples, [2.5, 97.5]) if len(defined_samples) else (0, 1)
    return Estimate(float(value), float(low), float(high))
