"""A differentiable model of `src/filter/collab/shrink.rs`, through which the network's output is scored.

It omits the spatial matches that replace failed tracks. Gradients flow only through the thresholds.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from dataset import DCT, DCT_2D, PATCH_STRIDE

CAP = 21.0
DERIVATIVE_TAPS = np.array(
    [
        [-1.0, 1.15, -0.15, 0.0, 0.0, 0.0, 0.0, 0.0],
        [-0.43, -0.25, 0.82, -0.14, 0.0, 0.0, 0.0, 0.0],
        [0.16, -0.72, -0.06, 0.82, -0.24, 0.04, 0.0, 0.0],
        [-0.06, 0.26, -0.84, 0.0, 0.84, -0.26, 0.06, 0.0],
    ]
)
# For temporal frequency 0, 1 and higher: the weights own, own_excess, neighbours, block and temporal, then the
# low, middle and high thresholds.
PARAMETERS = np.array(
    [
        [0.12, 0.0, 0.34, 0.44, 0.0, 1.45, 2.4, 4.1],
        [0.1, 1.0, 0.4, 0.29, 0.25, 2.5, 3.2, 4.0],
        *[[0.054, 1.0, 0.36, 0.35, 0.38, 3.9, 3.5, 4.1]] * 6,
    ]
)


def make_buffer(values: object, dtype: torch.dtype = torch.float32) -> nn.Buffer:
    return nn.Buffer(torch.tensor(np.array(values), dtype=dtype))


class ShrinkageModel(nn.Module):
    def __init__(self, is_still: bool) -> None:
        super().__init__()
        bands, identity = np.indices((8, 8)).sum(0).ravel(), np.eye(8)
        thresholds = np.array([np.interp(bands, [0, 5, 14], row) for row in PARAMETERS[:, 5:]])
        self.inverse_thresholds = make_buffer(1 / thresholds / np.array([[1.8]] + [[0.8]] * 7) ** is_still)
        self.weights = make_buffer(PARAMETERS[:, :5].T[..., None])
        adjacent = identity[[1, 0, 1, 2, 3, 4, 5, 6]] + identity[[1, 2, 3, 4, 5, 6, 7, 6]]
        self.neighbours = make_buffer((np.kron(adjacent, identity) + np.kron(identity, adjacent)).T / 4)
        self.is_low, self.is_ac = make_buffer(bands < 3), make_buffer(bands > 0)
        self.is_removable = make_buffer(np.arange(512).reshape(8, 64) > 0)
        self.powers = make_buffer([[8]] + [[6]] * 7)
        derivative = DCT @ np.vstack([DERIVATIVE_TAPS, -DERIVATIVE_TAPS[::-1, ::-1]]) @ DCT.T
        self.derivatives = make_buffer([np.kron(identity, derivative).T, np.kron(derivative, identity).T])
        self.temporal_dct, self.spatial_dct = make_buffer(DCT), make_buffer(DCT_2D)
        taper = [0.68, 0.9, 0.98, 1, 1, 0.98, 0.9, 0.68]
        self.window = make_buffer(np.outer(taper, taper).ravel())
        self.block_offsets = make_buffer(np.tensordot([PATCH_STRIDE, 1], np.indices((8, 8)), 1).ravel(), torch.int64)
        # The number of blocks over a sample from which it resembles one of a whole picture.
        self.full_coverage = 16 if is_still else 4

    def compute_ratios(self, energies: Tensor) -> Tensor:
        """The pooled energy of each coefficient over its threshold, for the first temporal frequencies."""
        count = energies.shape[-2]
        own, own_excess, neighbours, block, temporal = self.weights[:, :count]
        capped = energies.clamp(max=CAP)
        spatial = capped * self.is_ac
        pooled: Tensor = own * energies + own_excess * self.is_low * (energies - 12).relu()
        pooled = pooled + neighbours * (spatial @ self.neighbours) + block * spatial.mean(-1, keepdim=True)
        if count > 1:
            temporal_means = capped[..., 1:, :].mean(-2, keepdim=True)
            pooled = (pooled + temporal * temporal_means) / (10 * temporal_means.mean(-1, True)).clamp(1e-3, 1)
        return pooled * self.inverse_thresholds[:count]

    def remove_shifts(self, coefficients: Tensor, sigmas: Tensor) -> tuple[Tensor, Tensor]:
        """Return the coefficients without each member's subpixel shift, and the noise that this retains."""
        planes = coefficients / sigmas
        mean, spatial_sigmas = coefficients[..., :1, :], sigmas.square().mean(-2, keepdim=True).sqrt()
        picture = mean * (1 - 1 / (1 + self.compute_ratios(planes[..., :1, :].square()).clamp(max=100) ** 8))
        direction, retained_noise = torch.zeros_like(picture), torch.zeros_like(picture[..., :1])
        for derivative in self.derivatives:
            gradient = picture @ derivative / spatial_sigmas
            gradient = gradient - direction * (gradient * direction).sum(-1, keepdim=True)
            energy = gradient.square().sum(-1, keepdim=True)
            direction = gradient * (energy + 0.01).rsqrt()
            shifts = (planes * direction).sum(-1, keepdim=True) * self.is_removable[:, :1]
            gains = energy / (energy + 70) * (1 - 1 / (1 + (shifts.square() / 1.4).clamp(max=100).square()))
            planes = planes - direction * (shifts * gains)
            retained_noise = retained_noise + gains.square().sum(-2, keepdim=True)
        return planes * sigmas, retained_noise

    def forward(self, images: Tensor, members: Tensor, get_log_variances: Callable[[Tensor], Tensor]) -> Tensor:
        """Each patch's MSE before and after.

        `images` is [..., (clean, noisy), sample], and `members` is [..., group, member]."""
        clean, noisy = (images.float() - 128).unbind(-2)
        indices = (members[..., None] + self.block_offsets).flatten(-3)
        blocks = torch.unflatten(noisy.gather(-1, indices), -1, (-1, 8, 64))
        coefficients = self.temporal_dct @ (blocks @ self.spatial_dct.T)
        variances = get_log_variances(blocks.mean((-2, -1)) / 128).clamp(-12, 12).exp()
        with torch.no_grad():
            aligned, shift_noise = self.remove_shifts(coefficients, variances.sqrt())
        ratios = self.compute_ratios(aligned.square() / variances)
        fractions = self.is_removable * torch.sigmoid(-self.powers * (ratios + 1e-6).log())
        with torch.no_grad():
            retained = (1 - fractions).square() * variances / variances.mean(-1, keepdim=True)
            retained_noise = retained.sum((-2, -1), keepdim=True) + shift_noise
            weights = ((1 + retained_noise / 0.26) ** -0.27 * self.window).expand_as(blocks)

        def aggregate_blocks(values: Tensor) -> Tensor:
            return torch.zeros_like(noisy).scatter_add(-1, indices, values.flatten(-3))

        removed = self.temporal_dct.T @ (fractions * aligned) @ self.spatial_dct
        errors = noisy - aggregate_blocks(removed * weights) / (aggregate_blocks(weights) + 1e-9) - clean
        coverage = (aggregate_blocks(torch.ones_like(blocks)) / self.full_coverage).clamp(max=1) ** 3
        return torch.stack(
            [(part.square() * coverage).sum(-1) / coverage.sum(-1) for part in (noisy - clean, errors)], -1
        )
