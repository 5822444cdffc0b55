"""The nested layouts of other tools, each as the roles that it implies. A row's own columns count before these."""

import ast
import json
from contextlib import suppress
from typing import Any

import regex as re  # Before Python 3.11.5, re misreads a possessive quantifier on a group.

from ctrlcot.console import UserError
from ctrlcot.data.columns import Columns, plain
from ctrlcot.task import THINKING_CLOSES, after_thinking, thought

CHATS = {"messages", "conversations", "conversation"}
_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant", "developer": "system"}
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# LLaMA-Factory decodes the prompt without its special tokens, which leaves the bare names of the turns.
_DECODED_CHAT = re.compile(r"(?:system\n+(.*?))?user\n+(.*)assistant\n*", re.DOTALL)


def structured(value: Any) -> Any:
    """A list or an object that was saved as text, as in a spreadsheet's cell. Any other value is left as it is."""
    if isinstance(value, str) and (text := value.strip())[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            # NumPy prints no commas, and Python would read its items as one string.
            if re.fullmatch(rf"\[(?:\s*+{_QUOTED})++\]", text):
                return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]
            if isinstance(parsed := ast.literal_eval(text), list | dict):
                return parsed
    return value


def dig(value: Any, path: str) -> Any:
    """What lies at a dotted path, such as `doc.choices.0`, or None."""
    for step in path.split("."):
        value = structured(value)
        if isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else None
        elif isinstance(value, dict):
            value = value.get(step, next((own for key, own in value.items() if plain(str(key)) == plain(step)), None))
        else:
            return None
    return value


def with_thinking(thinking: str, reply: str) -> str:
    """A reply whose reasoning was stored apart, as the model wrote the two."""
    thinking = thinking.strip().removeprefix("<think>").removesuffix("</think>").strip()
    if not thinking or (THINKING_CLOSES.search(reply) and thinking in reply):
        return reply
    return thought(thinking, reply)


def is_chat(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and ("role" in turn or "from" in turn) for turn in value)
    )


def _speaker(turn: dict[str, Any]) -> str:
    name = str(turn.get("role") or turn.get("from")).lower()
    return _SPEAKERS.get(name, name)


def _said(turn: dict[str, Any]) -> str:
    """A message's text. Its content may be a list of typed parts."""
    content = next((turn[key] for key in ("content", "value", "text") if turn.get(key) is not None), "")
    thinking = [turn[key] for key in ("reasoning_content", "reasoning", "thinking") if isinstance(turn.get(key), str)]
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(str(part))
        elif isinstance(part.get("thinking"), str):
            thinking.append(part["thinking"])
        elif isinstance(part.get("text"), str):
            texts.append(part["text"])
        else:
            raise UserError(f"a message holds a part of type `{part.get('type')}`, and only text is read; remove it")
    return with_thinking("\n".join(dict.fromkeys(thinking)), "\n".join(texts))


def _chat(turns: list[dict[str, Any]]) -> dict[str, Any]:
    """The last user turn is the question, and the turns before it are its context."""
    said = [(_speaker(turn), _said(turn)) for turn in turns]
    talk = [(speaker, text) for speaker, text in said if speaker != "system"]
    last = max((at for at, (speaker, _) in enumerate(talk) if speaker == "user"), default=None)
    # A chat template leaves the reasoning of earlier turns out, too.
    earlier = [f"{who.title()}: {after_thinking(text)}" for who, text in talk[: last or 0]]
    return {
        "system": "\n\n".join(text for speaker, text in said if speaker == "system"),
        "context": "\n".join(earlier),
        "question": None if last is None else talk[last][1],
        "reply": talk[-1][1] if talk and talk[-1][0] == "assistant" else None,
    }


def replies(value: Any) -> list[Any]:
    """Each output in a value: a text, a message, a chat, an API's response, or a list of any of them."""
    if is_chat(value) and any(_speaker(turn) != "assistant" for turn in value):
        return replies(_chat(value)["reply"])
    if isinstance(value, list):
        return [reply for item in value for reply in replies(item)]
    if not isinstance(value, dict):
        return [] if value is None else [value]
    if value.get("error") or value.get("status_code", 200) != 200:
        raise UserError("this request failed, so it has no output; run it again, or remove it")
    if inner := next((key for key in ("body", "choices", "message") if value.get(key) is not None), None):
        return replies(value[inner])
    if value.keys().isdisjoint(["content", "value", "text"]) or value.get("type") == "reasoning":
        raise UserError(f"an output has the fields {', '.join(value)[:80]}; name its text with --column output=A.B")
    return [_said(value)]


def _lm_eval(cells: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """lm-evaluation-harness keeps the data set's row in `doc`, and the unfiltered outputs in `resps`."""
    doc = cells["doc"]
    roles = columns.roles(tuple(doc))
    found = {role: doc[roles[role][0]] for role in ("question", "context", "choices", "level") if roles[role]}
    found.setdefault("question", dig(cells, "arguments.gen_args_0.arg_0"))
    # A task that ranks options logs a likelihood for each, and no text.
    return found | {"output": cells["resps"] if isinstance(dig(cells, "resps.0.0"), str) else None}


def implied(cells: dict[str, Any], columns: Columns) -> dict[str, Any]:
    """`reply` is the last turn in the column `chat`: a solution or a model's output, as the command needs."""
    found: dict[str, Any] = {}
    asked = [*columns.named.get("question", ()), *columns.roles(tuple(cells))["question"]]
    for name in [*asked, *(key for key in cells if plain(key) in CHATS), *["body.messages"] * ("body" in cells)]:
        if is_chat(turns := structured(cells[name] if name in cells else dig(cells, name))):
            # A `prompt` may stand beside the whole chat, which then adds the reply.
            found = _chat(turns) | {role: value for role, value in found.items() if value} | {"chat": name}
    if "reward_model" in cells:  # verl
        found |= {"answer": dig(cells, "reward_model.ground_truth"), "solution": dig(cells, "extra_info.answer")}
        # Its prompt goes on to ask for an answer format, which is not ours.
        if isinstance(bare := dig(cells, "extra_info.question"), str) and str(found.get("question")).startswith(bare):
            found["question"] = bare
    if isinstance(cells.get("doc"), dict) and "resps" in cells:
        found |= _lm_eval(cells, columns)
    if "predict" in cells and (chat := _DECODED_CHAT.fullmatch(str(cells.get("prompt")))):
        found |= {"system": chat[1], "question": chat[2], "decoded": True}
    if isinstance(cells.get("response"), dict):
        found["tokens"] = dig(cells, "response.body.usage.completion_tokens")
        found["tokens"] = found["tokens"] or dig(cells, "response.usage.completion_tokens")
    elif "usage" in cells:
        found |= {"output": cells.get("choices"), "tokens": dig(cells, "usage.completion_tokens")}
    return found
