"""An export's chat template, with which any server gives the model the prompt that `ctrlcot solve` gives it."""

import json
from functools import cache

import jinja2

from ctrlcot import task
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.model.chat import Chat
from ctrlcot.model.template import USER
from ctrlcot.store.digest import PACKAGE


@cache
def _wrapper() -> jinja2.Template:
    environment = jinja2.Environment("<%", "%>", "<<", ">>", "<#", "#>", trim_blocks=True)
    environment.filters["literal"] = lambda value: "none" if value is None else json.dumps(value, ensure_ascii=False)
    return environment.from_string((PACKAGE / "commands/served.jinja").read_text(encoding="utf-8"))


def served_template(chat: Chat, calibration: Calibration | None, budget: int | None = None) -> str:
    """`calibration` is None for a model that takes no budget. `budget` is for a client that gives none."""
    template = chat.template()
    return _wrapper().render(
        own=template.source.removesuffix("\n"),
        options=template.options, system=template.system, skip=template.skip,
        asking=chat.task.asking, before=chat.user_text(task.plain(USER)).partition(USER)[0],
        budgeted=calibration is not None, default=budget, lines=calibration and calibration.unit == "lines",
        pieces=calibration.pieces if calibration and calibration.curve else [],
        tag_parts=calibration and calibration.tagged("", 0).tag.split("0"),
    )  # fmt: skip
