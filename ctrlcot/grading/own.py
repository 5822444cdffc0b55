"""A grader that the user has written."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

from ctrlcot.console import UserError, first_line


@cache
def load_grader(file: Path) -> Callable[[str, str], bool]:
    if not file.is_file():
        raise UserError(f"the task's grader would be {file}, which does not exist; write it, as docs/tasks.md shows")
    name = f"graders.{file.stem}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file.resolve())
    try:
        exec(compile(file.read_bytes(), module.__file__, "exec"), vars(module))
    except Exception as error:
        raise UserError(f"{file} does not load ({type(error).__name__}: {first_line(error)}); put it right") from None
    if not callable(getattr(module, "grade", None)):
        raise UserError(f"{file} has no function `grade(gold, output)`; add it")
    return module.grade


def is_right(file: Path, golds: Sequence[str], output: str) -> bool:
    """An error stops the run. Taken as a wrong answer, it would pass for a result."""
    grade, about = load_grader(file), f"for the output that ends {output[-40:]!r}"
    try:
        verdicts = [grade(gold, output) for gold in golds]
    except Exception as error:
        raise UserError(f"{file} raised {type(error).__name__} ({first_line(error)}) {about}; put it right") from None
    for verdict in verdicts:
        if not isinstance(verdict, bool | np.bool_):
            raise UserError(f"{file} gave {verdict!r:.40} {about}; return True or False")
    return any(verdicts)
