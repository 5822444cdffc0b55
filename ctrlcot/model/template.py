"""What a model's chat template does, found by rendering it. No model is listed here."""

import json
import re
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from ctrlcot.console import UserError, first_line

# Private-use characters, to find where a template puts a message.
USER, _THOUGHT, _REPLY = "\ue000", "\ue001", "\ue002"
# Some templates insert today's date. They are given the date that Llama 3.1's inserts.
_TODAY, _DAY = re.compile(r"""strftime_now\(\s*(?:["'](.*?)["']\s*|[^()]*)\)"""), date(2024, 7, 26)
# The arguments by which templates switch thinking, with their values for off and for on.
_SWITCHES = {"enable_thinking": (False, True), "thinking": (False, True), "reasoning_effort": ("none", "high")}


class Marks(NamedTuple):
    """What a model writes before its thinking, and between that and its reply."""

    opening: str
    closing: str


# For a template that strips thinking, or leaves it to the model. The first is also for one that never mentions it.
_USUAL = [
    Marks("<think>\n", "\n</think>\n\n"),
    Marks("[THINK]", "[/THINK]"),
    Marks("<|channel>thought\n", "\n<channel|>"),
]


class Template:
    def __init__(self, tokenizer: Any, name: str, system: str, thinking: bool | None) -> None:
        """With `thinking` None, the model thinks if it does so by default."""
        if not tokenizer.chat_template:
            raise UserError(f"model `{name}` has no chat template; use an instruction-tuned model")
        self.tokenizer, self.wanted = tokenizer, thinking
        self.source = _TODAY.sub(lambda call: json.dumps(_DAY.strftime(call[1] or "%F")), tokenizer.get_chat_template())
        self.system = [{"role": "system", "content": system}] if system else []
        if system and system not in (self._tried(USER) or ""):
            self.system = []
        try:
            fault = "" if self._rendered(USER).count(USER) == 1 else "it takes messages in parts, as for images"
        except Exception as error:
            fault = first_line(error)
        if fault:
            raise UserError(
                f"the chat template of `{name}` does not render a plain message ({fault}); use a text model"
            )

    def _rendered(self, user: str, *later: dict[str, str], **options: Any) -> str:
        return self.tokenizer.apply_chat_template(
            [*self.system, {"role": "user", "content": user}, *later], tokenize=False,
            add_generation_prompt=not later or later[-1]["role"] == "user", chat_template=self.source,
            verbatim=True, **options,  # An export's template would otherwise write the prompt a second time.
        )  # fmt: skip

    def _tried(self, user: str, *later: dict[str, str], **options: Any) -> str | None:
        try:
            return self._rendered(user, *later, **options)
        except Exception:  # A template is a program, and refuses what it does not take in any way that it likes.
            return None

    def _after_user(self, *later: dict[str, str], **options: Any) -> str:
        return (self._tried(USER, *later, **options) or "").partition(USER)[2]

    @cached_property
    def _switch(self) -> dict[bool | None, dict[str, Any]]:
        """The arguments for each setting. gpt-oss takes any effort as text, but knows none that ends its thinking."""
        for name, (off, on) in _SWITCHES.items():
            named = off is False or any(f"{quote}{off}{quote}" in self.source for quote in "'\"")
            if named and len({self._tried(USER, **{name: value}) for value in (off, on)} - {None}) == 2:
                return {False: {name: off}, True: {name: on}}
        return {}

    @property
    def options(self) -> dict[str, Any]:
        return self._switch.get(self.wanted, {})

    @cached_property
    def _own_marks(self) -> Marks | None:
        """As they are when thinking is on. The opening is empty if the prompt has written it."""
        on = self._switch.get(True, {})
        asking = self._after_user(**on)
        fields = dict.fromkeys(["reasoning_content", "reasoning", "thinking"], _THOUGHT)
        head, thought, rest = self._after_user({"role": "assistant", "content": _REPLY, **fields}, **on).partition(
            _THOUGHT
        )
        if thought and _REPLY in rest and head.startswith(asking.rstrip()):
            opening = head.removeprefix(asking if head.startswith(asking) else asking.rstrip())
            return Marks(opening if opening.strip() else "", rest.partition(_REPLY)[0])
        for opening, closing in _USUAL:
            if opening.strip() in self.source or closing.strip() in self.source:
                return Marks("" if asking.rstrip().endswith(opening.strip()) else opening, closing)
        return None

    @property
    def marks(self) -> Marks:
        return self._own_marks or _USUAL[0]

    @cached_property
    def thinks(self) -> bool:
        if self.wanted is not None:
            return self.wanted
        return (
            self._rendered(USER) != self._rendered(USER, **self._switch[False])
            if self._switch
            else bool(self._own_marks)
        )

    @cached_property
    def lead(self) -> str:
        """What stands between the prompt and a reply that has no thinking, such as the name of gpt-oss's channel."""
        asking = self._after_user(**self.options)
        head = self._after_user({"role": "assistant", "content": _REPLY}, **self.options).partition(_REPLY)[0]
        lead = head.removeprefix(asking) if head.startswith(asking) else ""
        return lead if lead.strip() and self.marks.closing.strip() not in lead else ""

    @cached_property
    def skip(self) -> str:
        """How the prompt goes on when thinking is off but the template has no switch: as if the thinking were over."""
        if self.wanted is not False or self._switch or not self._own_marks:
            return ""
        return self.lead or "".join(self.marks)

    @cached_property
    def ending(self) -> str:
        """What follows a reply. Where that is nothing, as for GLM, the model stops by opening the user's turn."""
        reply = {"role": "assistant", "content": _REPLY}
        ending = self._after_user(reply, **self.options).partition(_REPLY)[2]
        return ending or self._after_user(reply, {"role": "user", "content": "?"}).partition(_REPLY)[2]

    def prompt(self, user: str) -> str:
        return self._rendered(user, **self.options) + self.skip

    def framed(self, thinking: str | None) -> tuple[str, str]:
        """What the model writes before its thinking and after it, or before a reply that has none."""
        if thinking is not None or (self.thinks and not self.marks.opening):
            return self.marks
        return "" if self.skip else self.lead, ""

    def separated(self, written: str) -> tuple[str | None, str] | None:
        """An output's thinking and its reply, or None if it has no marks. Thinking that never closes has no reply."""
        opening, closing = (mark.strip() for mark in self.marks)
        text = written.lstrip()
        if text.startswith(opening) if opening else self.thinks:
            thinking, _, reply = text.removeprefix(opening).partition(closing)
            return thinking.strip() or None, reply.lstrip()
        if self.lead and text.startswith(self.lead.strip()):
            return None, text.removeprefix(self.lead.strip())
        return None
