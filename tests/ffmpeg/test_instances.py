"""Filter instances in one graph are independent."""

from dataclasses import replace

from clips import make_noisy_clip
from ffmpeg_runner import NLMEANS_FILTER, FFmpeg, Job, make_chain_job


def test_two_instances_match_two_separate_runs(ffmpeg: FFmpeg) -> None:
    clip = make_noisy_clip(6)
    first_filter, second_filter = NLMEANS_FILTER, f"{NLMEANS_FILTER}:strength=0.5"

    first_output = ffmpeg.run_jobs({"run": make_chain_job(clip, first_filter)})["run"]
    second_output = ffmpeg.run_jobs({"run": make_chain_job(replace(clip, frames=first_output.frames), second_filter)})[
        "run"
    ]
    combined = ffmpeg.run_jobs(
        {
            "in series": make_chain_job(clip, f"{first_filter},{second_filter}"),
            "in parallel": Job(
                f"[in0]split[a][b];[a]{second_filter},nullsink;[b]{first_filter}",
                [clip],
            ),
        }
    )

    assert second_output != first_output
    assert combined["in series"] == second_output
    assert combined["in parallel"] == first_output
