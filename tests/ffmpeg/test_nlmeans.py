"""Classic NL-means compared with FFmpeg's built-in nlmeans filter."""

import numpy as np

from clips import YUV420P
from ffmpeg_runner import FFmpeg, make_chain_job

WIDTH, HEIGHT = 96, 64
BORDER = 3 + 4  # patch and search radius: the two filters pad the frame differently


def test_matches_the_builtin_filter(ffmpeg: FFmpeg) -> None:
    source = f"testsrc2=s={WIDTH}x{HEIGHT}:d=0.08,format=yuv420p,noise=alls=20:allf=t"
    denoise_filter = "avdenoise=algo=nlmeans:radius=0:patch=3:search=4:h=20:centre=one:channels=separate"
    graphs = {"input": "null", "avdenoise": denoise_filter, "builtin": "nlmeans=s=14:p=7:r=9"}
    outputs = ffmpeg.run_jobs(
        {name: make_chain_job(["-f", "lavfi", "-i", source], graph) for name, graph in graphs.items()}
    )

    def compute_psnr_to_builtin(name: str, plane: int) -> float:
        actual, expected = (
            np.array([YUV420P.unpack(frame, WIDTH, HEIGHT)[plane] for frame in outputs[n].frames])
            for n in (name, "builtin")
        )
        assert len(actual) == len(expected) == 2
        mse = np.mean((actual - expected)[:, BORDER:-BORDER, BORDER:-BORDER] ** 2)
        return float(10 * np.log10(255**2 / max(mse, 1e-9)))

    for plane in range(3):
        assert compute_psnr_to_builtin("input", plane) < 35
        assert compute_psnr_to_builtin("avdenoise", plane) >= 48
