"""Linear layers on oneDNN for the CPU.

torch dispatches float32 matrix multiplication to MKL, which does not use AVX-512 on AMD processors; oneDNN does.
The two `torch.ops.mkldnn` operators are private API.
"""

import torch
from torch import Tensor, nn

from topicstream.scorer.batching import FORWARD_PASS_TOKEN_BUDGETS
from topicstream.scorer.devices import has_cpu_feature


def convert_linear_layers(network: nn.Module, dtype: torch.dtype) -> None:
    """Replace each `nn.Linear` in `network` with a oneDNN layer of `dtype`, if it has a bias and is on an AVX2 CPU."""
    for name, module in network.named_children():
        if type(module) is nn.Linear and module.bias is not None and module.weight.is_cpu and has_cpu_feature("avx2"):
            setattr(network, name, _OneDnnLinear(module, dtype))
        else:
            convert_linear_layers(module, dtype)


class _OneDnnLinear(nn.Module):
    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.bias = linear.bias.detach().to(dtype)
        weight = linear.weight.detach().to(dtype)
        self.packed_weight = torch.ops.mkldnn._reorder_linear_weight(weight, FORWARD_PASS_TOKEN_BUDGETS["cpu"])

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self.bias.dtype)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.packed_weight, self.bias, "none", [], "")
        return output
