"""The stage graph, as DVC resolves it."""

from collections.abc import Sequence
from typing import Any

from ctrlcot.core.errors import UserError, first_line


def _graph(targets: Sequence[str]) -> tuple[Any, Any]:
    """The repository, and the part of its graph that the targets need. Edges point to dependencies."""
    import networkx
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        repo = Repo(".")
        wanted = [stage for target in targets for stage in repo.stage.collect(target)] or repo.index.stages
        graph = repo.index.graph
    except DvcException as error:
        raise UserError(f"DVC cannot read the pipeline: {first_line(error)}") from None
    return repo, graph.subgraph({found for stage in wanted for found in networkx.descendants(graph, stage) | {stage}})


def would_run(target: str) -> list[str]:
    """The stages that have changed and all that follow them. `dvc repro --dry` leaves out the latter."""
    import networkx

    repo, graph = _graph([target])
    stale = []
    with repo.lock:
        for stage in reversed(list(networkx.lexicographical_topological_sort(graph, lambda stage: stage.name))):
            if any(needed in stale for needed in graph[stage]) or stage.status():
                stale.append(stage)
    return [stage.name for stage in stale]


def make_rules(targets: Sequence[str]) -> str:
    """One rule for each stage. `dvc repro` alone runs one stage at a time."""
    _, graph = _graph(targets)
    names = " ".join(sorted(stage.name for stage in graph))
    needs = sorted(f"{stage.name}: {' '.join(needed.name for needed in graph[stage])}" for stage in graph)
    return "\n".join(
        [f".PHONY: every {names}", f"every: {names}", f"{names}:", "\t@$(DVC) --wait-for-lock repro -s $@", *needs]
    )
