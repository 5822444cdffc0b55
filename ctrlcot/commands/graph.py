"""The stage graph, as DVC resolves and runs it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from time import monotonic
from typing import Any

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


def _needed(repo: Any, targets: Sequence[str]) -> list[Any]:
    """The stages that the targets need, each after those it depends on."""
    import networkx
    from dvc.repo.reproduce import get_active_graph

    graph = get_active_graph(repo.index.graph)  # Edges point to dependencies.
    wanted = {stage for stage in graph for target in targets if _named(stage.name, target)}
    for target in targets:
        if not any(_named(stage.name, target) for stage in wanted):
            raise UserError(f"no stage is named {target}; a method has stages once `experiment.methods` lists it")
    needed = graph.subgraph(wanted.union(*(networkx.descendants(graph, stage) for stage in wanted)))
    place = {stage: (stage.name.partition("@")[0] not in _PINS, n) for n, stage in enumerate(repo.index.stages)}
    return list(networkx.lexicographical_topological_sort(needed.reverse(), place.get))


def reproduce(targets: Sequence[str], single: bool) -> None:
    """What `dvc repro` does for each stage. Reading or writing dvc.lock takes seconds, so here both are done seldom.

    If a kill keeps a finished stage out of dvc.lock, it runs again from the side cache.
    """
    with _repository(_wait_for_lock=single) as repo, repo.lock:
        stages = _needed(repo, targets if single else [*_PINS, *targets])
        if not single:
            _list_unbuilt(repo)
        finished: list[Any] = []
        written = monotonic()

        def write_lock() -> None:
            if finished:
                finished[0].dvcfile.dump_stages(finished, update_pipeline=False)
            finished.clear()

        try:
            for stage in stages[-1:] if single else stages:
                finished += [stage] if stage.reproduce() else []
                if monotonic() - written > _SECONDS_BETWEEN_WRITES:
                    write_lock()
                    written = monotonic()
        finally:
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


def would_run(targets: Sequence[str]) -> dict[str, list[str]]:
    """The stages that have changed and all that follow them, each with those of them that it waits for."""
    stale: dict[str, list[str]] = {}
    with _repository() as repo, repo.lock:
        for stage in _needed(repo, targets):
            waits = [needed.name for needed in repo.index.graph[stage] if needed.name in stale]
            if waits or stage.status():
                stale[stage.name] = waits
    return stale
