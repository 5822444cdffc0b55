"""The pool made again in one go, with one part left out (§4.3) or under other params."""

from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import usable
from ctrlcot.methods.paper import bcr, dag, hra
from ctrlcot.store.records import Example


def examples(lab: Lab, without: str | None = None) -> list[Example]:
    """Without HRA, the backbone's plain traces stand in for the tiers. Without LPD, the stock pruner prunes.

    Without DAG there is no generator, and D_B's own pruned traces go straight to the pool.
    """
    whole = lab.traces("own_traces" if without == "hra" else "hra")
    seeds = dag.seeds(
        whole if without == "hra" else hra.shortest_tier(whole), lab.problems("b" if without == "dag" else "a")
    )
    pruned = dag.prune_seeds(lab, seeds, lab.params.ratios, stock=without == "lpd")
    shortened = pruned if without == "dag" else dag.align(lab, lab.train(dag.examples(pruned)))
    return bcr.pool(usable(whole + shortened, lab.problems("b")), lab.vocabulary)
