"""Comparisons that need algebra, each in a worker that can die.

The workers are new programs. A fork of a caller with threads can deadlock, and multiprocessing's other ways to
start a process would run the caller's script again.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from ctrlcot.console import UserError
from ctrlcot.model import hardware

CPU_SECONDS = 5.0
_COMMAND = [sys.executable, "-P", "-m", "ctrlcot.grading.worker"]
_ATTEMPTS = 3
# Starting a worker costs about as much as this many comparisons.
_PAIRS_PER_WORKER = 50


class Verdict(NamedTuple):
    correct: bool
    timed_out: bool = False


class _Worker(subprocess.Popen[bytes]):
    def __init__(self) -> None:
        # SymPy's path through a comparison depends on the order of its sets. In a session of its own, the worker
        # does not get the terminal's Ctrl-C; it ends when its input closes.
        settings = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONHASHSEED": "0"}
        pipe = subprocess.PIPE
        super().__init__(_COMMAND, 0, None, pipe, pipe, subprocess.DEVNULL, env=settings, start_new_session=True)
        self.sound = self.ask(b"")

    def ask(self, request: bytes) -> bool | None:
        """The reply, or None if the worker died."""
        assert self.stdin and self.stdout
        with suppress(BrokenPipeError):
            self.stdin.write(request)
        return {b"true\n": True, b"false\n": False}.get(self.stdout.readline())

    def close(self) -> int:
        """End it, and give its exit status."""
        self.kill()
        self.communicate()
        return self.returncode


# Workers wait here between comparisons. A list's `pop` and `append` are atomic, so threads can share it.
_idle: list[_Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _dismiss(keep: int = 0) -> None:
    with suppress(IndexError):
        while True:
            _idle.pop(keep).close()


def _compare(pair: tuple[str, str]) -> Verdict:
    """A worker's death is a verdict only if the answer caused it. Otherwise the comparison is tried again."""
    statuses = []
    for _ in range(_ATTEMPTS):
        try:
            worker = _idle.pop()
        except IndexError:
            worker = _Worker()
        if worker.sound and (correct := worker.ask(f"{json.dumps([*pair, CPU_SECONDS])}\n".encode())) is not None:
            _idle.append(worker)
            return Verdict(correct)
        statuses.append(worker.close())
        if worker.sound is False:
            raise UserError(
                "the grader failed its self-check, so LaTeX cannot be compared; "
                "reinstall math-verify and antlr4-python3-runtime at the versions in requirements/"
            )
        if statuses[-1] == -signal.SIGPROF:
            return Verdict(False, timed_out=True)
    # Sound workers that all overflow their stack on one answer do so because of that answer.
    if worker.sound and set(statuses) == {-signal.SIGSEGV}:
        return Verdict(False, timed_out=True)
    raise UserError(
        f"the grader's process died {_ATTEMPTS} times in a row, last with status {statuses[-1]}; "
        "check that memory is free and that nothing kills it, then run again"
    )


def compare_all(pairs: Sequence[tuple[str, str]]) -> list[Verdict]:
    """One worker is kept for the next call, so that grading outputs one by one starts it only once."""
    threads = ThreadPoolExecutor(min(hardware.cores(), 1 + len(pairs) // _PAIRS_PER_WORKER, 16))
    try:
        return list(threads.map(_compare, pairs))
    finally:
        threads.shutdown(cancel_futures=True)
        _dismiss(keep=1)


def self_check() -> None:
    """Raise an error if the algebra does not work here."""
    compare_all([("1", "1")])
