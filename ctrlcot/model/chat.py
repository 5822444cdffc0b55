"""The one place where text becomes token ids, for training and for every engine."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer

from ctrlcot.console import UserError
from ctrlcot.model.models import Model
from ctrlcot.store.files import read_json
from ctrlcot.task import SYSTEM, Prompt

_SLOT = "\ue000"  # A private-use character, to find where a template puts a message.


class Vocabulary:
    """Plain text to ids and back. A special token that is spelt out in the text stays text."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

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
    """A chat model's conventions: its template, and the tokens that end its turn."""

    def prompt_ids(self, prompt: Prompt) -> list[int]:
        if not any(token in prompt.text for token in self._special.values()):
            return self._encode_template(self._render(prompt.text + prompt.tag)) + self.encode(prompt.start)
        before, after = map(self._encode_template, self._render(_SLOT + prompt.tag).split(_SLOT))
        return before + self.encode(prompt.text) + after + self.encode(prompt.start)

    def target_ids(self, target: str) -> list[int]:
        return [*self.encode(target), self.end_of_turn]

    @cached_property
    def end_of_turn(self) -> int:
        """The token with which the template closes a reply. It need not be the tokenizer's EOS."""
        closing = self._encode_template(self._render("Hello", reply=_SLOT).split(_SLOT)[1])
        return next((token for token in closing if token in self._special), self.tokenizer.eos_token_id)

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        """All that is taken from `generation_config.json`: its sampling and penalties are not."""
        file = self.model.folder / "generation_config.json"
        listed = (read_json(file) if file.exists() else self.model.config).get("eos_token_id")
        stops = [*(listed if isinstance(listed, list) else [listed]), self.tokenizer.eos_token_id]
        return frozenset(token for token in [*stops, self.end_of_turn] if token is not None)

    @cached_property
    def context(self) -> int:
        config = self.model.config
        return config.get("max_position_embeddings") or config.get("n_positions") or 2**31

    @property
    def thinks(self) -> bool:
        """Whether its template knows of reasoning inside <think> tags."""
        return "</think>" in str(self.tokenizer.chat_template)

    @cached_property
    def opens_thinking(self) -> bool:
        """Whether its template starts the reply inside a <think> tag."""
        return self._render("Hello").rstrip().endswith("<think>")

    @cached_property
    def _special(self) -> dict[int, str]:
        added = self.plain.get_added_tokens_decoder()
        return {index: token.content for index, token in added.items() if token.special}

    @cached_property
    def system(self) -> list[dict[str, str]]:
        """Our system turn, in place of the template's own. Some templates refuse to have one."""
        from jinja2 import TemplateError

        if not self.tokenizer.chat_template:
            raise UserError(f"model `{self.model.name}` has no chat template; use an instruction-tuned model")
        system = [{"role": "system", "content": SYSTEM}]
        try:
            self.tokenizer.apply_chat_template([*system, {"role": "user", "content": "Hi"}], tokenize=False)
        except TemplateError:
            return []
        return system

    def _render(self, user: str, reply: str | None = None) -> str:
        messages = [*self.system, {"role": "user", "content": user}]
        if reply is not None:
            messages.append({"role": "assistant", "content": reply})
        # Llama 3.2's template would insert today's date. This is the date that 3.1's inserts.
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=reply is None, date_string="26 Jul 2024"
        )

    def _encode_template(self, text: str) -> list[int]:
        # The template has already written any BOS token.
        return self.tokenizer.encode(text, add_special_tokens=False)
