"""The upper bound that an exclusion puts on its label's logit."""

from typing import NamedTuple

from torch import Tensor


class ExclusionBound(NamedTuple):
    """A steep bound. Unlike a penalty, it does not change the score of a text that clearly matches the label better."""

    equal_match_logit: float  # the bound for a text that matches the exclusion as well as it matches the label
    slope: float  # the increase per unit by which the label matches better
    min_logit: float  # a logit below this is never changed

    def compute_bounds(self, differences: Tensor) -> Tensor:
        """Return the bounds for `differences`, each of which is a label's match minus its exclusion's match."""
        return (self.equal_match_logit + self.slope * differences).clamp_(min=self.min_logit)
