"""The test, validation, D_A and D_B splits."""

from ctrlcot.config import Dataset
from ctrlcot.console import UserError, say
from ctrlcot.data.problems import load_problems
from ctrlcot.store.digest import draw
from ctrlcot.task import Problem

HELD_OUT_SHARE = 0.2


def _wording(problem: Problem) -> str:
    return "".join(problem.question.split())


def _refuse_leaks(name: str, test: list[Problem], train: list[Problem]) -> None:
    trained = {_wording(problem): problem.id for problem in train}
    if leaked := [problem for problem in test if _wording(problem) in trained]:
        raise UserError(
            f"{name}: {len(leaked)} test problems are in the training data, such as {leaked[0].id} "
            f"({trained[_wording(leaked[0])]}); remove them from one of the two"
        )


def split(train: list[Problem], test: list[Problem] | None, dataset: Dataset) -> dict[str, list[Problem]]:
    """Each problem's place follows from the seed and its own text, not from the order of the file."""

    def shuffled(problems: list[Problem]) -> list[Problem]:
        return sorted(problems, key=lambda problem: draw(dataset.seed, _wording(problem)))

    distinct: dict[str, Problem] = {}
    for problem in train:
        if (first := distinct.setdefault(_wording(problem), problem)) is not problem:
            say(f"{dataset.name}: {problem.id} is left out, because it repeats {first.id}")
    _refuse_leaks(dataset.name, test or [], train)
    rest = shuffled(list(distinct.values()))
    if test is None:
        held_out = dataset.test_size or max(1, round(HELD_OUT_SHARE * len(rest)))
        test, rest = rest[:held_out], rest[held_out:]
    validation, rest = rest[: dataset.validation_size], rest[dataset.validation_size :]
    if dataset.shortest_first:
        rest.sort(key=lambda problem: len(problem.question) + len(problem.reference))
    rest = rest[: dataset.train_size]
    if len(rest) < 2 or not test:
        raise UserError(
            f"{dataset.name}: {len(distinct)} problems leave {len(rest)} to train on and {len(test)} to test; "
            "add problems, or lower validation_size or test_size"
        )
    return {
        "test": shuffled(test)[: dataset.test_size],
        "validation": validation,
        "a": rest[::2],
        "b": rest[1::2],
    }


def load_splits(dataset: Dataset) -> dict[str, list[Problem]]:
    train = load_problems(dataset.train, "train", dataset.seed)
    splits = split(train, load_problems(dataset.test, "test", dataset.seed) if dataset.test else None, dataset)
    for name, source in dataset.other_tests.items():
        splits[f"others/{name}"] = problems = load_problems(source, name, dataset.seed)
        _refuse_leaks(name, problems, [*splits["a"], *splits["b"], *splits["validation"]])
    return splits
