"""The bodies of the recurrent network and the Transformer. Torch works on the same memory as the numpy around it."""

import torch
from torch import Tensor, nn

from cs336_basics.config import ModelConfig
from cs336_basics.model import NORM_EPSILON, Block, rotary_table
from cs336_data.core.kernels import Floats
from cs336_data.judges.network import Backward, Weights


class Recurrent(nn.ModuleList):
    def __init__(self, shape: ModelConfig) -> None:
        inputs = [shape.d_model] + [shape.d_ff] * (shape.num_layers - 1)
        super().__init__(nn.LSTM(size, shape.d_ff, batch_first=True) for size in inputs)
        self.width = shape.d_ff

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = layer(x)[0]
        return x


class Transformer(nn.ModuleList):
    """The frozen model's blocks."""

    def __init__(self, shape: ModelConfig) -> None:
        super().__init__(Block(shape) for _ in range(shape.num_layers))
        self.shape, self.width = shape, shape.d_model

    def forward(self, x: Tensor) -> Tensor:
        cos, sin = rotary_table(self.shape, x.shape[1], x.device)
        for block in self:
            x = block(x, cos, sin)
        return nn.functional.rms_norm(x, [self.width], eps=NORM_EPSILON)


class TorchBody:
    def __init__(self, kind: type[Recurrent | Transformer], shape: ModelConfig, seed: int) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.module = kind(shape)
        self.width = self.module.width
        self.weights: Weights = {name: each.detach().numpy() for name, each in self.module.named_parameters()}

    def forward(self, embedded: Floats) -> tuple[Floats, Backward]:
        given = torch.from_numpy(embedded).requires_grad_()
        with torch.enable_grad():
            features = self.module(given)

        def backward(at_features: Floats) -> tuple[Floats, Weights]:
            found = torch.autograd.grad(features, [given, *self.module.parameters()], torch.from_numpy(at_features))
            at_given, *at_weights = (each.contiguous().numpy() for each in found)
            return at_given, dict(zip(self.weights, at_weights, strict=True))

        return features.detach().numpy(), backward
