"""The body of the fixed-window network (Bengio et al. 2003), with its gradients written out so that it needs no torch.

One hidden layer sees the last three tokens, and for the topic the mean of the last 32.
"""

import numpy as np

from cs336_basics.config import ModelConfig
from cs336_data.core.kernels import Floats
from cs336_data.judges.network import Backward, Weights

NEAR, FAR = 3, 32


class WindowBody:
    def __init__(self, shape: ModelConfig, seed: int) -> None:
        self.width, inputs = shape.d_ff, (NEAR + 1) * shape.d_model
        matrix = np.random.default_rng([seed, 1]).standard_normal((inputs, self.width), np.float32) / inputs**0.5
        self.weights: Weights = {"0.matrix": matrix, "0.bias": np.zeros(self.width, np.float32)}
        band = np.tri(shape.context_length, dtype=np.float32) - np.tri(shape.context_length, k=-FAR, dtype=np.float32)
        self.means = band / FAR**0.5

    def forward(self, embedded: Floats) -> tuple[Floats, Backward]:
        count, length, size = embedded.shape
        matrix, means = self.weights["0.matrix"], self.means[:length, :length]
        inputs = np.zeros((count, length, NEAR + 1, size), np.float32)
        for back in range(min(NEAR, length)):
            inputs[:, back:, back] = embedded[:, : length - back]
        np.matmul(means, embedded, out=inputs[:, :, NEAR])
        flat = inputs.reshape(count * length, -1)
        hidden = flat @ matrix
        hidden += self.weights["0.bias"]
        np.maximum(hidden, 0, out=hidden)

        def backward(at_features: Floats) -> tuple[Floats, Weights]:
            at_hidden = at_features.reshape(hidden.shape) * (hidden > 0)
            at_inputs = (at_hidden @ matrix.T).reshape(inputs.shape)
            at_embedded = means.T @ at_inputs[:, :, NEAR]
            for back in range(min(NEAR, length)):
                at_embedded[:, : length - back] += at_inputs[:, back:, back]
            return at_embedded, {"0.matrix": flat.T @ at_hidden, "0.bias": at_hidden.sum(0)}

        return hidden.reshape(count, length, -1), backward
