"""The one place where text becomes token ids, for training and for every engine."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer

from ctrlcot.config import PAPERS_TASK, Task
from ctrlcot.console import UserError
from ctrlcot.model import stack
from ctrlcot.model.models import Model
from ctrlcot.model.template import USER, Template
from ctrlcot.store.files import read_json
from ctrlcot.task import INSTRUCTION, SYSTEM, Prompt, rows_system


class Vocabulary:
    """Plain text to ids and back. A special token that is spelt out in the text stays text."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        if stack.too_new(self.model.folder, self.model.config):
            raise UserError(
                f"`{self.model.name}` was saved by transformers 5; use the newest stack, and not the paper's"
            )
        return AutoTokenizer.from_pretrained(self.model.folder, trust_remote_code=False)

    @cached_property
    def plain(self) -> Tokenizer:
        # Reading the file directly spares stages that only count tokens the import of PyTorch.
        file = self.model.folder / "tokenizer.json"
        saved = file.read_text(encoding="utf-8") if file.exists() else self.tokenizer.backend_tokenizer.to_str()
        plain = Tokenizer.from_str(saved)
        plain.no_truncation()
        plain.no_padding()
        plain.encode_special_tokens = True
        return plain

    def encode(self, text: str) -> list[int]:
        return self.plain.encode(text, add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        return self.plain.decode(list(ids), skip_special_tokens=True)

    def count(self, text: str) -> int:
        return len(self.encode(text))


class Chat(Vocabulary):
    """A chat model at a task: its template, its marks for thinking, and the tokens that end its turn."""

    def __init__(self, model: Model, task: Task = PAPERS_TASK) -> None:
        super().__init__(model)
        self.task, self._templates = task, dict[bool, Template]()

    def of_method(self, name: str, options: Mapping[str, Any]) -> "Chat":
        task = self.task.of_method(name, options)
        return self if task == self.task else Chat(self.model, task)

    def template(self, may_think: bool = True) -> Template:
        if may_think not in self._templates:
            thinking = self.task.thinking if may_think or not self.thinks else False
            self._templates[may_think] = Template(self.tokenizer, self.model.name, self.task.system, thinking)
        return self._templates[may_think]

    @property
    def thinks(self) -> bool:
        return self.template().thinks

    def user_text(self, prompt: Prompt) -> str:
        """With the task's instruction. If the template has no system turn, the user's own system prompt goes first."""
        text = prompt.text.replace(f"{INSTRUCTION}\n", self.task.asking and f"{self.task.asking}\n", 1)
        text = text.replace(rows_system(self.task.system), "", 1)
        homeless = self.task.system not in ("", SYSTEM) and not self.template().system
        return f"{self.task.system}\n\n{text}" if homeless else text

    def prompt_ids(self, prompt: Prompt) -> list[int]:
        template, text = self.template(prompt.may_think), self.user_text(prompt)
        if self._spelt.search(text):
            before, after = map(self._encode_marks, template.prompt(USER + prompt.tag).split(USER))
            ids = before + self.encode(text) + after
        else:
            ids = self._encode_marks(template.prompt(text + prompt.tag))
        return ids + (self.start_ids(prompt.start, prompt.may_think) if prompt.start else [])

    def start_ids(self, text: str, may_think: bool = True) -> list[int]:
        """A text that ends in an answer line, as the model writes it. A thinking model thinks all before that line."""
        reasoning, mark, rest = text.rpartition(self.task.answer_line.mark)
        if mark and self.template(may_think).thinks:
            return self.reply_ids(reasoning, mark.lstrip() + rest)
        return self.reply_ids(None, text, may_think)

    def reply_ids(self, thinking: str | None, reply: str, may_think: bool = True) -> list[int]:
        (opening, closing), thought = self.template(may_think).framed(thinking), thinking or ""
        if opening + closing and not self._spelt.search(thought + reply):
            return self._encode_marks(opening + thought + closing + reply)
        return self._encode_marks(opening) + self.encode(thought) + self._encode_marks(closing) + self.encode(reply)

    def target_ids(self, target: str, may_think: bool = True) -> list[int]:
        return self.start_ids(target, may_think) + self._ending

    def read(self, ids: Sequence[int], may_think: bool = True) -> tuple[str | None, str]:
        """An output's thinking, if it has any, and its reply. The marks may be special tokens, which `decode` drops."""
        parts = self.template(may_think).separated(self.plain.decode(list(ids), skip_special_tokens=False))
        if not parts:
            return None, self.decode(ids)
        return parts[0] and self._spelt.sub("", parts[0]), self._spelt.sub("", parts[1]).rstrip()

    @cached_property
    def _ending(self) -> list[int]:
        """What closes a reply, up to the token that ends the turn. That is not one that also closes the thinking."""
        template, declared = self.template(), self._declared_stops
        ids, inner = self._encode_marks(template.ending), self._encode_marks(template.marks.closing)
        ends = (
            at for at, token in enumerate(ids) if token in declared or (token in self._special and token not in inner)
        )
        return [self.tokenizer.eos_token_id] if (end := next(ends, None)) is None else ids[: end + 1]

    @property
    def end_of_turn(self) -> int:
        """It need not be the tokenizer's EOS."""
        return self._ending[-1]

    @cached_property
    def _declared_stops(self) -> frozenset[int]:
        """All that is taken from `generation_config.json`: its sampling and penalties are not."""
        file = self.model.folder / "generation_config.json"
        listed = (read_json(file) if file.exists() else self.model.config).get("eos_token_id")
        return frozenset([*(listed if isinstance(listed, list) else [listed]), self.tokenizer.eos_token_id]) - {None}

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        return (self._declared_stops | {self.end_of_turn}) - {None}

    @cached_property
    def context(self) -> int:
        config = self.model.config.get("text_config") or self.model.config
        return config.get("max_position_embeddings") or config.get("n_positions") or 2**31

    @cached_property
    def _special(self) -> dict[int, str]:
        added = self.plain.get_added_tokens_decoder()
        return {index: token.content for index, token in added.items() if token.special}

    @cached_property
    def _spelt(self) -> re.Pattern[str]:
        """Finds a special token in text."""
        return re.compile("|".join(map(re.escape, self._special.values())) or "(?!)")

    def _encode_marks(self, text: str) -> list[int]:
        # Special tokens are live here, and the template has already written any BOS token.
        return self.tokenizer.encode(text, add_special_tokens=False)
