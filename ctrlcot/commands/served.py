"""What an export needs so that a server gives the model the prompt that `ctrlcot solve` gives it."""

import json
from functools import cache

import jinja2

from ctrlcot import task
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.model.chat import Chat
from ctrlcot.model.template import USER
from ctrlcot.store.digest import PACKAGE

_WORDS = 10  # The tag for a budget depends at most on the last digit of a question's number of words.
_PROMPT_ROOM = 4096  # tokens, which is all of Ollama's default context on a small machine


@cache
def _file(name: str) -> jinja2.Template:
    environment = jinja2.Environment("<%", "%>", "<<", ">>", "<#", "#>", trim_blocks=True)
    environment.filters["literal"] = lambda value: "none" if value is None else json.dumps(value, ensure_ascii=False)
    return environment.from_string((PACKAGE / "commands" / name).read_text(encoding="utf-8"))


def _before(chat: Chat) -> str:
    """What the user's turn has before the question."""
    return chat.user_text(task.plain(USER)).partition(USER)[0]


def adds_bos(chat: Chat) -> bool:
    """Whether a server of GGUF files is to put the BOS token before the prompt, in place of the template's."""
    return chat.tokenizer.encode("")[:1] == chat.prompt_ids(task.plain(""))[:1] == [chat.tokenizer.bos_token_id]


def served_template(chat: Chat, calibration: Calibration | None, budget: int | None = None) -> str:
    """`calibration` is None for a model that takes no budget. `budget` is for a client that gives none."""
    template, form = chat.template(), calibration and not calibration.needs_budget
    tagged = task.only_equations("") if form else calibration and calibration.tagged("", 0)
    return _file("served.jinja").render(
        own=template.source.removesuffix("\n"),
        options=template.options, system=template.system, skip=template.skip, before=_before(chat),
        budgeted=calibration is not None, default=budget, lines=calibration and calibration.unit == "lines",
        pieces=calibration.pieces if calibration and calibration.curve else [],
        tag_parts=tagged and tagged.tag.split("0"), form=form, working_below=calibration and calibration.working_below,
    )  # fmt: skip


def modelfile(chat: Chat, calibration: Calibration | None, budget: int | None, temperature: float, cap: int) -> str:
    """For Ollama, whose templates are Go's and take no arguments, so that the budget is fixed."""
    tags: dict[str, list[int]] = {}
    for words in range(1, _WORDS + 1):
        if calibration and budget:
            tags.setdefault(calibration.prompt(" " * (words - 1), budget).tag, []).append(words % _WORDS)
    head, tail = chat.template().prompt(USER).split(USER)
    if adds_bos(chat):
        head = head.removeprefix(chat.tokenizer.bos_token)
    stops = [chat.plain.decode([token], skip_special_tokens=False) for token in sorted(chat.stop_ids)]
    return _file("Modelfile.jinja").render(
        head=head, before=_before(chat), tags=tags, words=_WORDS, tail=tail, stops=stops, temperature=temperature,
        context=min(chat.context, _PROMPT_ROOM + cap),
    )  # fmt: skip
