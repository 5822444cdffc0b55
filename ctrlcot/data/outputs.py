"""The outputs that a row holds, each with all its reasoning."""

from dataclasses import replace
from typing import Any

from ctrlcot.data.columns import plain
from ctrlcot.data.fields import Row, blank
from ctrlcot.data.layouts import replies, structured, with_thinking

_BARE_ANSWER = 40  # characters


def _alpaca_output(row: Row) -> str | None:
    """In the Alpaca layout, `output` is the reply to learn from."""
    alpaca = any(plain(key) == "instruction" for key in row.roles["question"]) and not row.solved
    return next((key for key in row.roles["output"] if plain(key) == "output"), None) if alpaca else None


def reply_of(row: Row) -> dict[str, Any]:
    """A training sample's last turn, by its column. It is the solution, unless a command needs it as the output."""
    if (key := _alpaca_output(row)) and not blank(row.cells[key]):
        return {key: row.cells[key]}
    return {row.implied["chat"]: row.implied["reply"]} if "reply" in row.implied else {}


def own_outputs(row: Row) -> dict[str, Any]:
    """The columns that could hold a model's output. An empty text is an output, if no other column has one."""
    if "output" in row.columns.named:
        return row.given("output")
    if row.solved:
        return {"output": row.cells["output"]}
    given = {key: value for key, value in row.given("output").items() if key != _alpaca_output(row)}
    filled = {key: value for key, value in given.items() if not blank(value)}
    if not filled and "output" in row.implied:
        return {"output": row.implied["output"]}
    return filled or {key: value for key, value in given.items() if isinstance(value, str)}


def may_be_thinking(row: Row, name: str) -> bool:
    """Whether a column with the name of a reference solution could be the reasoning behind the row's output."""
    unsaid = "solution" not in row.columns.named and not row.solved
    return unsaid and plain(name) in ("reasoning", "cot") and bool(own_outputs(row))


def _texts(row: Row, name: str, value: Any) -> list[str]:
    # Only a column of many can be a list that was saved as text. A single output may well look like one.
    with row.located():
        found = replies(structured(value) if plain(name).endswith("s") else value)
    return [row.text(name, reply) for reply in found]


def _chosen(row: Row) -> list[str]:
    given = own_outputs(row) or reply_of(row)
    found = {name: texts for name, value in given.items() if (texts := _texts(row, name, value))}
    if not found:
        if row.values("thinking"):  # The model was cut off before it replied.
            return [""]
        if "resps" in row.cells:
            raise row.error("`resps` holds likelihoods, and no text; log a task that generates")
        raise row.lacks("output")
    (first, texts), *others = found.items()
    for name, own in others:
        # Beside a whole output, a `prediction` is the answer that was taken from it.
        extracted = plain(name).startswith("predict") and max(map(len, own)) <= _BARE_ANSWER
        if not extracted and not set(texts) <= set(own):
            raise row.error(
                f"`{first}` and `{name}` could both be the output; choose with --column output={first} "
                f"or --column output={name}"
            )
    return texts


def _thinking(row: Row, count: int, whole: bool) -> list[str]:
    """The reasoning of each output. What stands beside an output of `solve` belongs to an earlier model."""
    if "thinking" not in row.columns.named and row.solved:
        return [""] * count
    for name, value in row.values("thinking").items():
        if isinstance(value, bool) or str(value).lower() in ("true", "false"):  # the switch that turns it on
            continue
        if len(values := value if isinstance(value, list) else [value]) != count:
            raise row.error(f"`{name}` has {len(values)} texts for {count} outputs; give one for each")
        return [row.text(name, own) for own in values]
    for name in row.values("solution") if whole and "thinking" not in row.columns.named else ():
        if may_be_thinking(row, name):
            raise row.error(
                f"`{name}` could be the model's reasoning or a reference; say which with "
                f"--column thinking={name} or --column solution={name}"
            )
    return [""] * count


def outputs_of(row: Row, whole: bool = True) -> list[tuple[Row, str]]:
    """Each output, with a row of its own. `whole` says that the reasoning matters, and not only the answer."""
    texts = _chosen(row)
    joined = list(map(with_thinking, _thinking(row, len(texts), whole), texts))
    if len(texts) == 1:
        return [(row, joined[0])]
    given = [item for role in ("output", "thinking", "tokens") for item in row.given(role).items()]
    lists = {
        name: own for name, value in given if isinstance(own := structured(value), list) and len(own) == len(texts)
    }
    samples = []
    for at, text in enumerate(texts):
        own = {name: values[at] for name, values in lists.items() if name in row.cells}
        samples.append(replace(row, cells=row.cells | own | {"output": text, "sample": at}))
    return list(zip(samples, joined, strict=True))
