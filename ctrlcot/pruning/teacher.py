"""The teachers that compress traces for the pruner to learn from (Appendix C)."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ctrlcot.config import Teacher
from ctrlcot.console import UserError, progress, say
from ctrlcot.model.remote import Api, at_openai
from ctrlcot.pruning.words import DELIMITED, OPERATORS, join, spans
from ctrlcot.store.cache import Cache, remembered

RULES = "rules"
_TRIES = 3
_REJECTED = ("context_length_exceeded", "content_filter", "invalid_prompt")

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
    if teacher.model != RULES and at_openai(teacher.base_url) and not os.environ.get(teacher.key_variable, "").strip():
        raise UserError(
            f"the teacher `{teacher.model}` needs a key; set {teacher.key_variable}, "
            "or use the `rules` teacher (lpd.teacher in params.yaml)"
        )


def _request(teacher: Teacher, text: str) -> dict[str, Any]:
    request = teacher.model_dump(include={"model", "temperature"}, exclude_none=True)
    return request | {"messages": [{"role": "user", "content": _PROMPT.format(trace=text)}]}


def _ask_once(client: Any, request: dict[str, Any]) -> dict[str, str]:
    import openai

    try:
        choices = getattr(client.chat.completions.create(**request), "choices", None)
    except openai.BadRequestError as error:
        # These concern one trace. Any other fault would recur for all of them.
        if error.code in _REJECTED:
            return {"fault": str(error.code)}
        raise
    if not choices or not (message := choices[0].message):
        return {"fault": "empty"}
    if message.refusal or choices[0].finish_reason == "content_filter":
        return {"fault": "refused"}
    if choices[0].finish_reason in ("length", "abort", "error"):
        return {"fault": "cut off"}
    text = (message.content or "").strip()
    return {"text": text} if text else {"fault": "empty"}


def _ask(client: Any, request: dict[str, Any]) -> dict[str, str]:
    """The reply, or why there is none after a few tries."""
    for _ in range(_TRIES):
        reply = _ask_once(client, request)
        if "text" in reply or reply["fault"] in _REJECTED:
            break
    return reply


def try_out(teacher: Teacher) -> None:
    """One short call, so that a wrong key, model or parameter shows before hours of generation."""
    require_key(teacher)
    if teacher.model != RULES:
        request = _request(teacher, "We add the two numbers, and so we find that 2 + 3 = 5.")
        ((_, reply),) = Api(teacher.base_url, teacher.key_variable, 1).map(_ask, [request])
        if "fault" in reply:
            raise UserError(f"the teacher `{teacher.model}` gave no reply to a trial ({reply['fault']}); use another")


def by_api(texts: Sequence[str], teacher: Teacher, concurrency: int, cache: Cache) -> list[str | None]:
    """Each text as the teacher shortened it, or None where its reply is of no use."""

    def compute(missing: list[dict[str, Any]]) -> Iterator[tuple[int, dict[str, str]]]:
        require_key(teacher)
        with progress("Teacher", len(missing), "call") as bar:
            for result in Api(teacher.base_url, teacher.key_variable, concurrency).map(_ask, missing):
                bar.update()
                yield result

    requests = [_request(teacher, text) for text in texts]
    # A row's key is the whole request. The server alone computes the reply, so no code is in the key.
    journal = cache.journal("teacher", {"server": teacher.base_url})
    replies = remembered(journal, requests, compute, failed=lambda reply: "fault" in reply)
    faults = Counter(reply["fault"] for reply in replies if "fault" in reply)
    for fault, count in faults.items():
        say(f"Teacher: {count} replies left out ({fault})")
    # This stops the run, where a filter would not: DVC must not record an outage as the stage's result.
    if faults.total() == len(texts):
        raise UserError(f"none of the teacher's {len(texts)} replies is of use; run again, or use another lpd.teacher")
    return [reply.get("text") for reply in replies]
