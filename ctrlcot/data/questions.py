"""What a row asks of the model: its system prompt, context, question and options."""

import json
import re
from collections.abc import Iterable, Iterator

from ctrlcot.data.choices import choices_of
from ctrlcot.data.columns import plain
from ctrlcot.data.fields import Row, tidy
from ctrlcot.data.layouts import is_chat, structured
from ctrlcot.task import SYSTEM, rows_system

_SYSTEM_TEXT = re.compile(rows_system("(.*?)"), re.DOTALL)


def _asked(row: Row) -> str:
    given = row.values("question")
    texts = {name: tidy(row.text(name, value)) for name, value in given.items() if not is_chat(structured(value))}
    if "question" in row.columns.named and texts:
        return " ".join(texts.values())  # as SVAMP's Body and Question are
    if "question" in row.implied and (not texts or "decoded" in row.implied):
        return tidy(row.text("question", row.implied["question"]))
    if not texts:
        raise row.lacks("question")
    (first, question), *others = texts.items()
    for name, text in others:
        # A column that holds the same question inside a template adds nothing.
        short, long = sorted(("".join(own.split()) for own in (texts[first], text)), key=len)
        if plain(name) == "instruction" and short not in long:
            question = f"{text}\n\n{question}"
        elif plain(name) == "input" and (short not in long or plain(first) == "instruction"):
            question = f"{question}\n\n{text}"
        elif short not in long:
            raise row.error(
                f"`{first}` and `{name}` could both be the question; choose with --column question={first}, "
                f"and keep the other with --column context={name}"
            )
    return question


def _context(row: Row) -> Iterator[str]:
    """A list is a row of passages. Anything deeper, such as a table, is shown as JSON."""
    given = row.values("context")
    if isinstance(given.get("body"), dict):  # That of a request is its whole chat.
        given = {"context": row.implied.get("context")}
    for name, value in given.items():
        for part in value if isinstance(value, list) else [value]:
            shown = json.dumps(part, ensure_ascii=False, default=str) if isinstance(part, dict | list) else part
            yield tidy(row.text(name, shown))


def with_system_prompt(row: Row, question: str) -> str:
    """A row's own system prompt goes before its question. If it is the task's, it is taken out again there."""
    system = "\n\n".join(tidy(row.text(name, value)) for name, value in row.values("system").items())
    return question if system in ("", SYSTEM) else rows_system(system) + question


def without_system_prompt(question: str) -> str:
    return question[found.end() :] if (found := _SYSTEM_TEXT.match(question)) else question


def common_system_prompt(questions: Iterable[str]) -> str | None:
    systems = {found[1] if (found := _SYSTEM_TEXT.match(question)) else None for question in questions}
    return systems.pop() if len(systems) == 1 else None


def question_of(row: Row) -> str:
    question = _asked(row)
    context = [text for text in _context(row) if text not in question]
    options = [f"{label}. {text}" if label else text for label, text in choices_of(row).items()]
    return with_system_prompt(row, "\n".join(["\n\n".join([*context, question]), *options]))
