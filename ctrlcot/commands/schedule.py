"""Stages side by side, for `make -j`. Make's own order would leave the longest chain waiting behind the baselines."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter

from ctrlcot.console import UserError

Waits = Mapping[str, Sequence[str]]  # each stage, with those that it waits for


def _in_own_process(stage: str) -> bool:
    return not subprocess.call([sys.executable, "-m", "ctrlcot", "repro", "--single", stage])


def _chains(waits: Waits) -> dict[str, int]:
    """How many stages must still run after each one, one after another."""
    lengths = dict.fromkeys(waits, 0)
    for stage in reversed(list(TopologicalSorter(waits).static_order())):
        for earlier in waits[stage]:
            lengths[earlier] = max(lengths[earlier], lengths[stage] + 1)
    return lengths


def side_by_side(waits: Waits, jobs: int, keep_going: bool, run: Callable[[str], bool] = _in_own_process) -> None:
    """A free slot goes to the ready stage with the longest chain. After a failure, those that are running finish."""
    order, chains = TopologicalSorter(waits), _chains(waits)
    order.prepare()
    ready: list[str] = []
    failed: list[str] = []
    running: dict[Future[bool], str] = {}
    with ThreadPoolExecutor(jobs) as pool:
        while True:
            ready = sorted([*ready, *order.get_ready()], key=lambda stage: -chains[stage])
            while ready and len(running) < jobs and (keep_going or not failed):
                stage = ready.pop(0)
                running[pool.submit(run, stage)] = stage
            if not running:
                break
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                (order.done if ended.result() else failed.append)(running.pop(ended))
    if failed:
        raise UserError(f"{', '.join(failed)} failed; finished work is kept, so put that right and run again")
