"""The noise network. `src/analysis/noise/network.rs` evaluates it on the device."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dataset import CELL_GRIDS, FEATURE_SHAPE, FIRST_CELLS

# The network predicts the logarithm of a variance plus this, so that the target is finite for clean video.
VARIANCE_FLOOR = 0.05
TEMPORAL_DECAY = 0.7
LANE_COUNT = 8


def apply_attention(embeddings: Tensor) -> Tensor:
    """Each of eight heads has three values and a logit. Returns the weighted values and the weight."""
    heads = torch.unflatten(embeddings, -1, (4, LANE_COUNT))
    weights = heads[..., 3:, :].clamp(-10, 10).exp()
    return torch.cat([heads[..., :3, :] * weights, weights], -2).flatten(-2)


def normalize_means(means: Tensor) -> Tensor:
    """From a mean of `apply_attention` to each head's weighted means and its log mean weight."""
    heads = torch.unflatten(means, -1, (4, LANE_COUNT))
    return torch.cat([heads[..., :3, :] / heads[..., 3:, :], heads[..., 3:, :].log() / 2], -2).flatten(-2)


def build_pooling_matrices() -> Tensor:
    """The mean over each cell's 3x3 neighbourhood, over its component, and over luma."""
    matrices = torch.zeros(3, FEATURE_SHAPE[0], FEATURE_SHAPE[0])
    for (rows, columns), first in zip(CELL_GRIDS, FIRST_CELLS, strict=False):
        for row, column, dy, dx in np.ndindex(rows, columns, 3, 3):
            neighbour = np.clip(row + dy - 1, 0, rows - 1) * columns + np.clip(column + dx - 1, 0, columns - 1)
            matrices[0, first + row * columns + column, first + neighbour] += 1 / 9
        matrices[1, first : first + rows * columns, first : first + rows * columns] = 1 / (rows * columns)
    matrices[2] = matrices[1, 0]
    return matrices


class NoiseNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [(80, 32), (32, 32), (32, 64), (64, 32), (128, 64), (64, 32), (32, 96)]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in widths)
        self.pooling_matrices = nn.Buffer(build_pooling_matrices(), persistent=False)
        self.temporal_decays = nn.Buffer(TEMPORAL_DECAY ** torch.arange(8.0), persistent=False)

    def forward(self, features: Tensor, cells: Tensor) -> Tensor:
        """`features` is [shot, picture, cell, block, feature]. Returns the raw outputs of `cells`, [shot, index]."""
        blocks = self.layers[1](self.layers[0](features).relu())
        # The first value is the block's brightness, which the pooling makes the cell's.
        blocks = torch.cat([features[..., 64:65], blocks[..., 1:]], -1)
        own = normalize_means(apply_attention(blocks).mean((1, 3)))
        weighted = apply_attention(self.layers[3](self.layers[2](own).relu()))
        own = own.take_along_dim(cells[..., None], 1)
        contexts = [normalize_means(matrix[cells] @ weighted) for matrix in self.pooling_matrices]
        hidden = self.layers[5](self.layers[4](torch.cat([own, *contexts], -1)).relu()).relu()
        return torch.cat([self.layers[6](hidden), own[..., :1]], -1)

    def decode_spectra(self, outputs: Tensor) -> Tensor:
        """The log variance of each frequency, in raster order. A lane holds one vertical frequency."""
        return 2 * torch.unflatten(outputs[..., :64], -1, (8, LANE_COUNT)).mT.flatten(-2)

    def decode_variance(self, outputs: Tensor) -> Tensor:
        """The log variance that is reported to the user."""
        return 2 * outputs[..., 64 + 3 * LANE_COUNT]

    def decode_group_variances(self, outputs: Tensor, brightness: Tensor) -> Tensor:
        """The log variance of [..., group, temporal frequency, frequency]. `brightness` is from -1 to 1."""
        dc_gain, slope, brightness_slope = outputs[..., 64 : 64 + 3 * LANE_COUNT : LANE_COUNT, None].unbind(-2)
        temporal: Tensor = functional.pad(dc_gain, (0, 7)) + 2 * slope * self.temporal_decays
        temporal = temporal.log_softmax(-1) + math.log(8)
        level = (2 * brightness_slope * (brightness - outputs[..., -1:].detach())).clamp(-1.5, 1.5)
        return self.decode_spectra(outputs)[..., None, None, :] + temporal[..., None, :, None] + level[..., None, None]

    def serialize_weights(self) -> bytes:
        """For each layer, the bias and then each input's weights, as [group of four rows, lane, row] floats."""
        parameters = [parameter.detach().cpu() for parameter in self.parameters()]
        tables = [
            torch.vstack([bias, weight.T]) for weight, bias in zip(parameters[::2], parameters[1::2], strict=True)
        ]
        return b"".join(table.reshape(-1, 4, LANE_COUNT).mT.numpy().astype("<f4").tobytes() for table in tables)
