"""What makes the command quick must not change what it does."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from fewatoms.batch.processes import map_processes
from fewatoms.errors import FewatomsError
from tests.scenes import noisy_bytes


def test_processes_write_and_say_what_one_thread_does(run, monkeypatch):
    monkeypatch.setattr("fewatoms.batch.running._MANY_FILES", 4)
    Path("in").mkdir()
    for number in range(5):
        Image.fromarray(noisy_bytes(40 + number, 48)).save(f"in/{number}.png")
    Path("in/2.png").write_bytes(Path("in/2.png").read_bytes()[:200])

    def outcome(threads):
        result = run("denoise", "in", "-o", "out", "--force", "--threads", threads, status=1)
        return result.output, {path: path.read_bytes() for path in Path("out").glob("*.png")}

    run("denoise", "in/0.png", "-o", "first.png")  # or one run might say that it is compiling
    shared = outcome(2)
    assert len(shared[1]) == 4 and shared == outcome(1)


def test_a_dead_worker_is_a_plain_error():
    with pytest.raises(FewatomsError, match="killed"):
        list(map_processes(signal.raise_signal, [signal.SIGCHLD, signal.SIGKILL], 1))


def test_cached_kernels_start_no_compiler(run):
    run("denoise", "noisy.png")
    program = """if True:
        import sys
        from fewatoms.cli import main
        main(["denoise", "noisy.png", "--force"], standalone_mode=False)
        slow = {"scipy.fft", "scipy.linalg", "numba.np.linalg", "fewatoms.coding"}
        sys.exit(str(slow & set(sys.modules) or "none"))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.strip() == "none"
