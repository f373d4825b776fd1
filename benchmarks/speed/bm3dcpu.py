"""The fastest BM3D for the CPU: both stages of vapoursynth-bm3dcpu, on a grey image.

It needs Python 3.12 or later and `pip install vapoursynth==77 vapoursynth-bm3dcpu numpy`. If that
is another interpreter, name it in BM3DCPU_PYTHON. It runs this file, which needs nothing else.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def denoised(images, settings, repeats=3):
    """The least CPU seconds for each of these images from 0 to 255, and the results.

    `settings` has the keywords of each stage. The plugin uses one core for an image.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "images.npy")
        np.save(path, np.float32(images) / 255)
        python = os.environ.get("BM3DCPU_PYTHON", sys.executable)
        command = [python, "-P", __file__, path, json.dumps(settings), str(repeats)]
        return json.loads(subprocess.check_output(command)), 255 * np.load(path)


def _run(image, first, second):
    from vapoursynth import GRAYS, core

    def fill(n, f):
        frame = f.copy()
        np.asarray(frame[0])[...] = image
        return frame

    core.num_threads = 1
    blank = core.std.BlankClip(width=image.shape[1], height=image.shape[0], format=GRAYS, length=1)
    noisy = core.std.ModifyFrame(blank, blank, fill)
    clip = core.bm3dcpu.BM3D(noisy, ref=core.bm3dcpu.BM3D(noisy, **first), **second)
    start = time.process_time()
    frame = clip.get_frame(0)
    return time.process_time() - start, np.array(frame[0])


if __name__ == "__main__":
    stages, turns = json.loads(sys.argv[2]), range(int(sys.argv[3]))
    runs = [[_run(image, *stages) for _ in turns] for image in np.load(sys.argv[1])]
    np.save(sys.argv[1], [each[0][1] for each in runs])
    print(json.dumps([min(seconds for seconds, _ in each) for each in runs]))
