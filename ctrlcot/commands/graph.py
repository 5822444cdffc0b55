"""The stage graph, as DVC resolves and runs it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctrlcot.console import UserError

# These only check and pin their inputs. They go first, so that a fault there shows at once.
_PINS = ["data", "lpd_data", "backbone", "lpd_backbone", "stock_pruner"]


@contextmanager
def _repository(root: Path = Path(), **options: Any) -> Iterator[Any]:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.WARNING)
    try:
        with Repo(str(root), **options) as repo:
            repo.scm_context.quiet = True
            yield repo
    except DvcException as error:
        causes = (" ".join(str(cause).split())[:300] for cause in (error, error.__cause__) if cause)
        raise UserError(f"DVC stopped: {': '.join(causes)}") from None


def _graph(repo: Any, targets: Sequence[str]) -> Any:
    """The part of the graph that the targets need. Edges point to dependencies."""
    import networkx

    wanted = [stage for target in targets for stage in repo.stage.collect(target)] or repo.index.stages
    graph = repo.index.graph
    return graph.subgraph({found for stage in wanted for found in networkx.descendants(graph, stage) | {stage}})


def reproduce(targets: Sequence[str], single: bool) -> None:
    with _repository(_wait_for_lock=single) as repo:
        if not single:
            _list_unbuilt(repo)
        repo.reproduce([*targets] if single else [*_PINS, *targets], single_item=single)


def list_unbuilt(root: Path = Path()) -> None:
    with _repository(root) as repo:
        _list_unbuilt(repo)


def _list_unbuilt(repo: Any) -> None:
    """Enter each stage that has never run in dvc.lock, with an empty output. `dvc pull` fails on one that is absent."""
    from dvc.utils.serialize import modify_yaml
    from dvc_data.hashfile.tree import Tree

    empty = Tree()
    empty.digest()
    with repo.lock:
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
    repo._reset()


def would_run(target: str) -> list[str]:
    """The stages that have changed and all that follow them. `dvc repro --dry` leaves out the latter."""
    import networkx

    stale = []
    with _repository() as repo, repo.lock:
        graph = _graph(repo, [target])
        for stage in reversed(list(networkx.lexicographical_topological_sort(graph, lambda stage: stage.name))):
            if any(needed in stale for needed in graph[stage]) or stage.status():
                stale.append(stage)
    return [stage.name for stage in stale]


def make_rules(targets: Sequence[str]) -> str:
    """One rule for each stage. `dvc repro` alone runs one stage at a time."""
    with _repository() as repo:
        graph = _graph(repo, targets)
    names = " ".join(sorted(stage.name for stage in graph))
    needs = sorted(f"{stage.name}: {' '.join(needed.name for needed in graph[stage])}" for stage in graph)
    return "\n".join(
        [f".PHONY: every {names}", f"every: {names}", f"{names}:", "\t@$(CTRLCOT) repro --single $@", *needs]
    )
