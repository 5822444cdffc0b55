"""The stage graph, as DVC resolves and runs it."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from time import monotonic
from typing import Any

from ctrlcot.commands.schedule import side_by_side
from ctrlcot.console import UserError

# These only check and pin their inputs. They go first, so that a fault there shows at once.
_PINS = ["data", "lpd_data", "backbone", "lpd_backbone", "stock_pruner"]
_SECONDS_BETWEEN_WRITES = 30


@contextmanager
def _repository(root: Path = Path(), **options: Any) -> Iterator[Any]:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.WARNING)
    try:
        with Repo(str(root), **options) as repo:
            yield repo
    except DvcException as error:
        causes = (" ".join(str(cause).split())[:300] for cause in (error, error.__cause__) if cause)
        raise UserError(f"DVC stopped: {': '.join(causes)}") from None


def _named(stage: str, target: str) -> bool:
    """A group's name stands for all its stages, and `*` for any text."""
    return fnmatchcase(stage, target) or stage.partition("@")[0] == target


def _needed(repo: Any, targets: Sequence[str]) -> dict[Any, list[Any]]:
    """The stages that the targets need, each with those that it depends on, and after them."""
    import networkx
    from dvc.repo.reproduce import get_active_graph

    graph = get_active_graph(repo.index.graph)  # Edges point to dependencies.
    wanted = {stage for stage in graph for target in targets if _named(stage.name, target)}
    for target in targets:
        if not any(_named(stage.name, target) for stage in wanted):
            raise UserError(f"no stage is named {target}; a method has stages once `experiment.methods` lists it")
    needed = graph.subgraph(wanted.union(*(networkx.descendants(graph, stage) for stage in wanted)))
    place = {stage: (stage.name.partition("@")[0] not in _PINS, n) for n, stage in enumerate(repo.index.stages)}
    return {stage: [*graph[stage]] for stage in networkx.lexicographical_topological_sort(needed.reverse(), place.get)}


class _Turns:
    """The repository's lock, for threads. DVC frees it only while a command runs, so one is in DVC at a time."""

    def __init__(self, own: Any) -> None:
        self._own, self._turn, self.interrupted = own, threading.Lock(), threading.Event()

    @property
    def is_locked(self) -> bool:
        return self._own.is_locked

    def lock(self) -> None:
        self._turn.acquire()
        try:
            self._own.lock()
        except BaseException:
            self._turn.release()
            raise

    def unlock(self) -> None:
        """A command that started after Ctrl-C would not get it."""
        if self.interrupted.is_set():
            raise KeyboardInterrupt
        self.__exit__()

    __enter__ = lock

    def __exit__(self, *_: object) -> None:
        self._own.unlock()
        self._turn.release()


def reproduce(targets: Sequence[str], jobs: int, keep_going: bool) -> None:
    """What `dvc repro` does for each stage. Reading or writing dvc.lock takes seconds, so here both are done seldom.

    If a kill keeps a finished stage out of dvc.lock, it runs again from the side cache.
    """
    with _repository(_wait_for_lock=True) as repo:
        repo.lock = turn = _Turns(repo.lock)
        with turn:
            pins, stages = _needed(repo, _PINS), _needed(repo, targets)
            _list_unbuilt(repo)
        rest = {stage: [s for s in waits if s not in pins] for stage, waits in stages.items() if stage not in pins}
        finished: list[Any] = []
        written = monotonic()

        def write_lock() -> None:
            nonlocal written
            if finished:
                finished[0].dvcfile.dump_stages(finished, update_pipeline=False)
            finished.clear()
            written = monotonic()

        def run(stage: Any) -> None:
            with turn:
                if stage.reproduce():
                    finished.append(stage)
                if monotonic() - written > _SECONDS_BETWEEN_WRITES:
                    write_lock()

        try:
            side_by_side(pins, run, 1, False, turn.interrupted)
            side_by_side(rest, run, jobs or len(stages), keep_going, turn.interrupted)
        finally:
            with turn:
                write_lock()


def list_unbuilt(root: Path = Path()) -> None:
    with _repository(root) as repo, repo.lock:
        _list_unbuilt(repo)


def _list_unbuilt(repo: Any) -> None:
    """Enter each stage that has never run in dvc.lock, with an empty output. `dvc pull` fails on one that is absent."""
    from dvc.utils.serialize import modify_yaml
    from dvc_data.hashfile.tree import Tree

    empty = Tree()
    empty.digest()
    repo.cache.local.add_bytes(empty.oid, empty.as_bytes())
    nothing = {"hash": "md5", "md5": empty.oid, "size": 0, "nfiles": 0}
    unbuilt = {
        stage.name: {"cmd": "not run yet", "outs": [{"path": out.def_path, **nothing} for out in outs]}
        for stage in repo.index.stages
        if (outs := [out for out in stage.outs if out.use_cache]) and not any(out.hash_info for out in outs)
    }
    if unbuilt:
        with modify_yaml(Path(repo.root_dir, "dvc.lock")) as lock:
            lock.setdefault("schema", "2.0")
            lock.setdefault("stages", {}).update(unbuilt)


def would_run(targets: Sequence[str]) -> list[str]:
    """The stages that have changed, and all that follow them."""
    stale: list[str] = []
    with _repository() as repo, repo.lock:
        for stage, waits in _needed(repo, targets).items():
            if any(earlier.name in stale for earlier in waits) or stage.status():
                stale.append(stage.name)
    return stale
