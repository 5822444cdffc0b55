"""The order in which stages run. Make's own would leave the longest chain waiting behind the baselines."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from threading import Event
from typing import TypeVar

S = TypeVar("S", bound=Hashable)


def _chains(waits: Mapping[S, Sequence[S]]) -> dict[S, int]:
    """How many stages must still run after each one, one after another."""
    lengths = dict.fromkeys(waits, 0)
    for stage in reversed(list(TopologicalSorter(waits).static_order())):
        for earlier in waits[stage]:
            lengths[earlier] = max(lengths[earlier], lengths[stage] + 1)
    return lengths


def side_by_side(
    waits: Mapping[S, Sequence[S]], run: Callable[[S], object], jobs: int, keep_going: bool, interrupted: Event
) -> None:
    """Run each stage in a thread, after those it waits for. A free slot goes to the one with the longest chain.

    After a failure or Ctrl-C, the stages that are running end first. Threads learn of Ctrl-C from `interrupted`.
    """
    order, chains = TopologicalSorter(waits), _chains(waits)
    order.prepare()
    ready: list[S] = []
    failures: list[BaseException] = []
    running: dict[Future[object], S] = {}
    with ThreadPoolExecutor(jobs) as pool:
        try:
            while True:
                ready = sorted([*ready, *order.get_ready()], key=lambda stage: -chains[stage])
                while ready and len(running) < jobs and (keep_going or not failures):
                    stage = ready.pop(0)
                    running[pool.submit(run, stage)] = stage
                if not running:
                    break
                for ended in wait(running, return_when=FIRST_COMPLETED).done:
                    stage = running.pop(ended)
                    if failure := ended.exception():
                        failures.append(failure)
                    else:
                        order.done(stage)
        except KeyboardInterrupt:
            interrupted.set()
            raise
    if failures:
        raise failures[0]
