"""The teachers that compress traces for the pruner to learn from (Appendix C)."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ctrlcot.config import Teacher
from ctrlcot.console import UserError, progress, report_filter, say
from ctrlcot.model.remote import Api
from ctrlcot.pruning.words import DELIMITED, OPERATORS, join, spans
from ctrlcot.store.cache import Cache, remembered

RULES = "rules"

# The paper prints no prompt. This one sets the conditions of LLMLingua-2's (Pan et al., 2024).
_PROMPT = """\
Shorten the mathematical solution below by deleting words, and in no other way.
1. Do not add, change, abbreviate or reorder any word or symbol.
2. Keep the numbers, operators, formulas and logical connectives that the solution needs.
3. Delete as much of the rest as you can.
Reply with the shortened solution alone.

{trace}"""

_CONNECTIVES = frozenset(
    "because but hence if implies no not or otherwise since so then therefore thus unless where".split()  # noqa: SIM905
)


def by_rules(text: str, scores: Sequence[float], keep: float) -> str:
    """Keep numbers, operators, formulas and connectives, and the best-scored share `keep` of the rest."""
    places = spans(text)
    in_formula = {at for formula in DELIMITED.finditer(text) for at in range(*formula.span())}

    def essential(start: int, end: int) -> bool:
        word = text[start:end]
        return (
            start in in_formula or word[0].isdigit() or word[0] in "\\(){}"
            or word in OPERATORS or word.lower() in _CONNECTIVES
        )  # fmt: skip

    others = sorted((w for w, place in enumerate(places) if not essential(*place)), key=lambda w: -scores[w])
    dropped = set(others[round(keep * len(others)) :])
    return join(text, (place for word, place in enumerate(places) if word not in dropped))


def require_key(teacher: Teacher) -> None:
    """A server of the user's own may need no key."""
    if teacher.model != RULES and not teacher.base_url and not os.environ.get(teacher.key_variable, "").strip():
        raise UserError(
            f"the teacher `{teacher.model}` needs a key; set {teacher.key_variable}, "
            "or use the `rules` teacher (lpd.teacher in params.yaml)"
        )


def _ask(client: Any, request: dict[str, Any]) -> dict[str, str]:
    """The reply, or why there is none. Both are final, and are cached."""
    import openai

    try:
        choice = client.chat.completions.create(**request).choices[0]
    except openai.BadRequestError as error:
        # These concern one trace. Any other fault would recur for all of them.
        if error.code in ("context_length_exceeded", "content_filter", "invalid_prompt"):
            return {"fault": error.code}
        raise
    if choice.message.refusal or choice.finish_reason == "content_filter":
        return {"fault": "refused"}
    if choice.finish_reason == "length":
        return {"fault": "cut off"}
    text = (choice.message.content or "").strip()
    return {"text": text} if text else {"fault": "empty"}


def by_api(texts: Sequence[str], teacher: Teacher, concurrency: int, cache: Cache) -> list[str | None]:
    """Each text as the teacher shortened it, or None where its reply is of no use."""

    def compute(missing: list[dict[str, Any]]) -> Iterator[tuple[int, dict[str, str]]]:
        require_key(teacher)
        with progress("Teacher", len(missing), "call") as bar:
            for result in Api(teacher.base_url, teacher.key_variable, concurrency).map(_ask, missing):
                bar.update()
                yield result

    requests = [
        {
            "model": teacher.model,
            "temperature": teacher.temperature,
            "messages": [{"role": "user", "content": _PROMPT.format(trace=text)}],
        }
        for text in texts
    ]
    # A row's key is the whole request. The server alone computes the reply, so no code is in the key.
    replies = remembered(cache.journal("teacher", {"server": teacher.base_url}), requests, compute)
    faults = Counter(reply["fault"] for reply in replies if "fault" in reply)
    for fault, count in faults.items():
        say(f"Teacher: {count} replies left out ({fault})")
    report_filter("The reply filter", len(texts) - faults.total(), len(texts), "use another lpd.teacher")
    return [reply.get("text") for reply in replies]
