"""Runs a sweep with an adapter loaded once, which saves starting Python for each trial.

usage: python keep_warm.py ADAPTER.py symprim test --op all
"""

import contextlib
import functools
import io
import runpy
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path

LONGEST_TRIAL = 50  # In seconds. The worker must give up before the sweep's timeout does.
# The sweep's command. It passes on its two folders, and gets back a status and a last line.
CLIENT = """ask() { printf '%s\\0' "$@" >PIPES/ask; { read -r status; cat; } <PIPES/answer; return $status; }; ask"""


@functools.cache
def load(adapter: str) -> Callable[[Path, Path], int]:
    return runpy.run_path(adapter)["main"]


def run_trial(adapter: str, folder: str, out: str) -> str:
    signal.alarm(LONGEST_TRIAL)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as said:
            return f"{load(adapter)(Path(folder), Path(out))}\n{said.getvalue()}"
    except Exception as error:
        return "1\n" + " ".join(str(error).split())
    finally:
        signal.alarm(0)


def serve(adapter: str, pipes: Path) -> None:
    while True:
        with ProcessPoolExecutor(1, get_context("spawn")) as worker, contextlib.suppress(BrokenProcessPool):
            while True:
                folders = (pipes / "ask").read_text().split("\0")[:2]
                (pipes / "answer").write_text(worker.submit(run_trial, adapter, *folders).result())
        (pipes / "answer").write_text("1\nthe back end died, or hung")


def main(adapter: str, *command: str) -> int:
    with tempfile.TemporaryDirectory() as pipes:
        subprocess.run(["mkfifo", "ask", "answer"], cwd=pipes, check=True)
        threading.Thread(target=serve, args=(adapter, Path(pipes)), daemon=True).start()
        return subprocess.call([*command, "--against", CLIENT.replace("PIPES", shlex.quote(pipes))])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
