"""Train the noise network to minimize the filter's error."""

import pickle
import time
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from dataset import CHROMA_PATCH_COUNT, FIRST_CELLS, LUMA_PATCH_COUNT
from filter_model import ShrinkageModel
from network import VARIANCE_FLOOR, NoiseNetwork

Sample = dict[str, Any]
Batch = dict[str, Tensor]

BATCH_SIZE = 24
LUMA_PATCHES_PER_SHOT, CHROMA_PATCHES_PER_SHOT, SCORED_CELLS_PER_SHOT = 4, 2, 24
# The loss is the logarithm of the MSE plus this. A lower value makes any change to clean video more costly.
MSE_FLOOR = 0.25
# The additional weight on any increase of the error.
HARM_WEIGHT = 1.5
# The thresholds have no gradient until they are about right, so the first steps only fit the true spectra.
SUPERVISED_FRACTION = 0.2
STILL_PERIOD = 5


def draw_batch(rng: np.random.Generator, samples: list[Sample]) -> Batch:
    rows = []
    for sample in samples:
        luma_patches = rng.choice(LUMA_PATCH_COUNT, LUMA_PATCHES_PER_SHOT, replace=False)
        chroma_patches = LUMA_PATCH_COUNT + rng.choice(CHROMA_PATCH_COUNT, CHROMA_PATCHES_PER_SHOT, replace=False)
        patches = np.concatenate([luma_patches, chroma_patches])
        cells = np.concatenate([sample["cells"][patches], rng.integers(FIRST_CELLS[-1], size=SCORED_CELLS_PER_SHOT)])
        rows.append(
            {"features": sample["features"], "cells": cells, "spectra": sample["spectra"][cells]}
            | {name: sample[name][patches] for name in ("images", "members")}
        )
    return {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in rows[0]}


def compute_errors(network: NoiseNetwork, shrinkage: ShrinkageModel | None, batch: Batch) -> Tensor:
    """For each shot: the errors of the log spectrum and variance; then luma's and chroma's MSE, after and before."""
    outputs, spectra = network(batch["features"].float(), batch["cells"]), batch["spectra"].float() + VARIANCE_FLOOR
    errors = [
        smooth_l1_loss(network.decode_spectra(outputs), spectra.log(), reduction="none", beta=0.4).mean((1, 2)),
        smooth_l1_loss(network.decode_variance(outputs), spectra.mean(2).log(), reduction="none", beta=0.1).mean(1),
    ]
    if shrinkage is not None:
        patch_outputs = outputs[:, :-SCORED_CELLS_PER_SHOT]
        mses = shrinkage(
            batch["images"],
            batch["members"].long(),
            lambda brightness: network.decode_group_variances(patch_outputs, brightness),
        )
        before, after = torch.stack([part.mean(1) for part in mses.tensor_split([LUMA_PATCHES_PER_SHOT], 1)]).unbind(2)
        errors += [*after, *before]
    return torch.stack(errors, 1)


def compute_loss(network: NoiseNetwork, shrinkage: ShrinkageModel | None, batch: Batch, report_weight: float) -> Tensor:
    errors = compute_errors(network, shrinkage, batch)
    if shrinkage is None:
        return errors.mean()
    after, before = (errors[:, 2:] + MSE_FLOOR).log().chunk(2, 1)
    luma_loss, chroma_loss = (after + HARM_WEIGHT * (after - before).relu()).unbind(1)
    return (0.04 * errors[:, 0] + report_weight * errors[:, 1] + luma_loss + 0.5 * chroma_loss).mean()


@torch.no_grad()
def print_validation(network: NoiseNetwork, shrinkages: list[ShrinkageModel], samples: list[Sample]) -> None:
    """The mean variance error and the PSNR of luma and of chroma, for each kind of degradation."""
    rng, by_kind = np.random.default_rng(0), defaultdict(list)
    for sample in samples:
        is_still = sample["kind"].startswith("still")
        errors = compute_errors(network, shrinkages[is_still], draw_batch(rng, [sample]))[0].numpy()
        row = [errors[1], *(10 * np.log10(255**2 / (errors[2:4] + MSE_FLOOR)))]
        for kind in "all", "still" if is_still else sample["kind"].split("+")[0] + "+codec" * ("+" in sample["kind"]):
            by_kind[kind].append(row)
    for kind, rows in sorted(by_kind.items()):
        print(f"  {kind:14s}", *(f"{mean:7.3f}" for mean in np.mean(rows, 0)), flush=True)


def train_network(
    shard_paths: list[Path], step_count: int, report_weight: float, checkpoint_path: Path
) -> NoiseNetwork:
    """The first four shards are for validation. Resumes from `checkpoint_path` if it exists."""
    shards = [pickle.loads(path.read_bytes()) for path in shard_paths]
    validation, training = list(chain(*shards[:4])), list(chain(*shards[4:]))
    pools = [[sample for sample in training if sample["kind"].startswith("still") == flag] for flag in (False, True)]
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network, shrinkages = NoiseNetwork(), [ShrinkageModel(False), ShrinkageModel(True)]
    weights, biases = list(network.parameters())[::2], list(network.parameters())[1::2]
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(weights[:-1], weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([weights[-1], *biases], betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    stateful_objects: list[Any] = [network, *optimizers]
    first_step, states = torch.load(checkpoint_path) if checkpoint_path.exists() else (0, [])
    for stateful_object, state in zip(stateful_objects, states, strict=False):
        stateful_object.load_state_dict(state)
    compute_compiled_loss, start_time = torch.compile(compute_loss, dynamic=False), time.monotonic()
    for step in range(first_step, step_count):
        rng, is_still, progress = np.random.default_rng(step), step % STILL_PERIOD == 0, step / step_count
        batch = draw_batch(
            rng, [pools[is_still][index] for index in rng.integers(len(pools[is_still]), size=BATCH_SIZE)]
        )
        shrinkage = shrinkages[is_still] if progress >= SUPERVISED_FRACTION else None
        torch.autograd.backward(compute_compiled_loss(network, shrinkage, batch, report_weight))
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1, error_if_nonfinite=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 4e-3 * min(1, (step + 1) / 100) * (1.005 - progress)
            optimizer.step()
            optimizer.zero_grad()
        if (step + 1) % 1000 == 0 or step + 1 == step_count:
            print(f"step {step + 1}, {time.monotonic() - start_time:.0f} s")
            print_validation(network, shrinkages, validation)
            torch.save((step + 1, [item.state_dict() for item in stateful_objects]), checkpoint_path)
    return network
