"""Which column plays which role: by its usual names, or as `--column ROLE=NAME` says."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from ctrlcot.console import UserError

# The usual names of each role's column, the likeliest first.
ALIASES = {
    "question": ["question", "problem", "prompt", "query", "question_text", "instruction", "input"],
    "context": ["context", "passage", "paragraph", "story", "article", "document", "body", "table"],
    "system": ["system", "system_prompt", "system_message"],
    "choices": ["choices", "options"],
    "answer": [
        "gold", "answer", "final_answer", "ground_truth", "gold_answer", "correct_answer", "expected_answer",
        "reference_answer", "true_answer", "gtruth_answer", "gt_answer", "answer_key", "answers", "golds", "gt",
        "target", "label",
    ],
    "solution": ["solution", "reference", "rationale", "reasoning", "cot", "explanation"],
    "output": [
        "output", "response", "completion", "model_output", "generation", "model_response", "generated_text",
        "message_content", "outputs", "responses", "completions", "generations", "predict", "prediction",
        "predictions",
    ],
    "thinking": ["reasoning_content", "thinking", "message_thinking", "thinking_content"],
    "level": ["level", "difficulty"],
    "tokens": ["tokens", "cot_tokens", "published_cot_tokens", "cot_length", "completion_tokens", "output_tokens"],
}  # fmt: skip
# Each of these roles names the answer's column, and also says how to read it.
NOTATIONS = ("exact", "index0", "index1", "decimal_comma")


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without what people vary in it: `Final Answer`, `final_answer` and `finalAnswer` are one."""
    return re.sub(r"[\s_-]+", "", name.lower())


@lru_cache(maxsize=256)
def by_plain_name(keys: tuple[str, ...]) -> dict[str, str]:
    return {plain(key): key for key in keys}


def parse_columns(options: Sequence[str]) -> dict[str, list[str]]:
    """What the `--column` options say. `ROLE=`, with no name, says that no column has that role."""
    named: dict[str, list[str]] = {}
    for option in options:
        role, equals, name = (part.strip() for part in option.partition("="))
        role = "answer" if role.lower() == "gold" else role.lower()
        if not equals or role not in (*ALIASES, *NOTATIONS):
            raise UserError(f"--column {option}: give ROLE=NAME, with a role among {', '.join([*ALIASES, *NOTATIONS])}")
        named.setdefault(role, []).extend([name] if name else [])
    return named


class Columns:
    def __init__(self, named: Mapping[Any, Sequence[str]] | None = None) -> None:
        self.named: dict[str, Sequence[str]] = dict(named or {})
        said = [role for role in ("answer", *NOTATIONS) if role in self.named]
        if len(said) > 1:
            raise UserError(f"`{said[0]}` and `{said[1]}` both name the answer's column; keep one")
        self.notation = said[0] if said else "answer"
        if said:
            self.named["answer"] = self.named.pop(self.notation)
        self._taken = {plain(name) for names in self.named.values() for name in names}
        self.known = self._taken | {plain(name) for names in ALIASES.values() for name in names}
        self._found: dict[tuple[str, ...], dict[str, list[str]]] = {}

    def roles(self, keys: tuple[str, ...]) -> dict[str, list[str]]:
        """For each role, those of a row's keys that have one of its usual names and were given no other role."""
        if keys not in self._found:
            free = [key for key in keys if plain(key) not in self._taken]
            self._found[keys] = {
                role: [key for name in names for key in free if plain(key) == plain(name)]
                for role, names in ALIASES.items()
            }
        return self._found[keys]
