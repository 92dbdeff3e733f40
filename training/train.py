"""Generate footage, train the noise network on it, and write its weights. Each step resumes where it stopped."""

import argparse
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from dataset import convert_shard
from generate import RARE_SEEDS, generate_shard
from optimize import train_network
from textures import load_corpus

# Each phase adds shards and raises the learning rate again: its shard count, its last step, and the weight of the
# reported variance in its loss.
PHASES = [(RARE_SEEDS.start, 16000, 0.1), (RARE_SEEDS.stop, 27000, 0.1), (120, 42000, 0.3)]

load_cached_corpus = functools.cache(load_corpus)


def prepare_shard(repository: Path, exporter: Path, work_directory: Path, seed: int) -> Path:
    samples_path = work_directory / f"samples-{seed}.pickle"
    if not samples_path.exists():
        shots_path, partial_path = samples_path.with_suffix(".shots"), samples_path.with_suffix(".partial")
        generate_shard(load_cached_corpus(repository), seed, shots_path)
        convert_shard(exporter, seed, shots_path, partial_path)
        partial_path.rename(samples_path)
        shots_path.unlink()
    return samples_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="a clone of github.com/imazen/codec-corpus")
    parser.add_argument("--exporter", type=Path, required=True, help="the export-features example")
    parser.add_argument("--work-directory", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.work_directory.mkdir(parents=True, exist_ok=True)
    prepare = functools.partial(prepare_shard, arguments.corpus, arguments.exporter, arguments.work_directory)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        shard_paths = list(pool.map(prepare, range(PHASES[-1][0])))
    for shard_count, step_count, report_weight in PHASES:
        network = train_network(
            shard_paths[:shard_count], step_count, report_weight, arguments.work_directory / "checkpoint.pt"
        )
    arguments.output.write_bytes(network.serialize_weights())


if __name__ == "__main__":
    main()
