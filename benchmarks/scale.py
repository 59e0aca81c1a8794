"""Time and peak memory of whole commands: start-up, ten thousand seeds, what reads them, and a large replay."""

import os
import subprocess
import sys
import tempfile
import time

LARGE_REPLAY = "train maze --seeds 16 --steps 4e6 --replay.capacity 4e6 --train-every 1000"
COMMANDS = [
    "--help",
    "train maze --seeds 1 --out cold",
    "train maze --seeds 1 --out warm",
    *(f"train {task}-fast --seeds 1000" for task in ("cartpole", "acrobot", "pendulum")),
    "train maze --steps 2000 --seeds 1000",
    "train maze --steps 2000 --seeds 10000 --out many",
    "train maze --steps 2000 --seeds 10000 --out many",  # resumes, and finds nothing left to do
    "export many csv",
    "report many",
    f"{LARGE_REPLAY} --replay.capacity 1000",
    LARGE_REPLAY,
    f"{LARGE_REPLAY} --dry-run --out new",
]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for words in COMMANDS:
            began, output = time.perf_counter(), None if "--dry-run" in words else subprocess.DEVNULL
            command = [sys.executable, "-m", "jaxrl", *words.split()]
            process = subprocess.Popen(command, cwd=folder, env=os.environ | {"XDG_CACHE_HOME": folder}, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            took = f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"
            print(f"jaxrl {words}: {'FAILED' if status else took}", flush=True)


if __name__ == "__main__":
    main()
