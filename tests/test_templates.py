"""Every chat template that TRL ships, read in place, on a tokenizer in which each of its marks is a special token."""

import json
import re
from datetime import date
from importlib.util import find_spec
from pathlib import Path

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from ctrlcot import task
from ctrlcot.commands.served import served_template
from ctrlcot.config import Resources, Task
from ctrlcot.console import UserError
from ctrlcot.engines.base import Setup
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.traces import Job, graded
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model

FOLDER = Path(find_spec("trl").origin).with_name("chat_templates")
NAMES = sorted(file.stem for file in FOLDER.glob("*.jinja"))
pytestmark = pytest.mark.skipif(not NAMES, reason="this release of TRL ships no templates")
MARK = re.compile(r"<\|?/?[\w▁｜]+\|?>|\[/?[A-Z_]+\]")  # noqa: RUF001
FOR_IMAGES = ("idefics", "llava", "smolvlm")
THOUGHT, LINE = "First this. Then that.", "The final answer is: $\\boxed{7}$"
# From each model's card: what it writes when it thinks, and the token that ends its turn.
KNOWN = {
    "qwen3": (f"<think>\n{THOUGHT}\n</think>\n\n{LINE}", "<|im_end|>"),
    "qwen3_thinking_2507": (f"{THOUGHT}\n</think>\n\n{LINE}", "<|im_end|>"),
    "deepseek_r1_distill": (f"{THOUGHT}\n</think>\n\n{LINE}", "<｜end▁of▁sentence｜>"),  # noqa: RUF001
    "gptoss": (
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>final<|message|>{LINE}",
        "<|return|>",
    ),
    "gemma4": (f"<|channel>thought\n{THOUGHT}\n<channel|>{LINE}", "<turn|>"),
    "mistral_medium_3_5": (f"[THINK]{THOUGHT}[/THINK]{LINE}", "<EOS>"),
    "smollm3": (f"<think>\n{THOUGHT}\n</think>\n\n{LINE}", "<|im_end|>"),
    "glm5": (f"{THOUGHT}</think>{LINE}", "<|user|>"),
}


@pytest.fixture(scope="module")
def chat_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    (folder / "config.json").write_text(json.dumps({}))

    def built(name, **given):
        source = (FOLDER / f"{name}.jinja").read_text(encoding="utf-8")
        bytewise = Tokenizer(models.BPE({c: n for n, c in enumerate(pre_tokenizers.ByteLevel.alphabet())}, []))
        bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        bytewise.decoder = decoders.ByteLevel()
        bytewise.add_special_tokens(sorted({*MARK.findall(source), "<|channel>", "<channel|>"}))
        chat = Chat(Model(str(folder)), Task(**given))
        chat.tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=bytewise, bos_token="<BOS>", eos_token="<EOS>", chat_template=source
        )
        return chat

    return built


def spelt(chat, ids):
    return chat.plain.decode(ids, skip_special_tokens=False)


class Rambler:
    """It reasons at length in the model's own marks, and gives 7 in an answer line that is opened for it."""

    def __init__(self, chat):
        self.setup, self.prompts = Setup(chat, None, "float32", Resources()), []

    def generate(self, requests):
        chat = self.setup.chat
        for index, (prompt, cap, _) in enumerate(requests):
            self.prompts.append(prompt)
            answering = spelt(chat, prompt).endswith("\\boxed{")
            ids = (
                [*chat.encode("7}$"), chat.end_of_turn] if answering else chat.target_ids(task.target(THOUGHT * 9, "8"))
            )
            yield index, self.setup.finish(ids[:cap])


@pytest.mark.parametrize("name", NAMES)
def test_a_template_renders_separates_trains_limits_and_serves_or_is_refused(name, chat_for):
    """With thinking on and off, and so also by default. A template that is made for training is tried once."""
    for thinking in [None] if name.endswith("_training") else [True, False]:
        chat = chat_for(name, thinking=thinking, system='Say "yes" {{ 1 }} \\n')
        if name.startswith(FOR_IMAGES) and "v2" not in name:
            with pytest.raises(UserError, match="does not render a plain message"):
                chat.prompt_ids(task.plain("Why?"))
            return
        prompt = chat.prompt_ids(task.with_lines("Why is it?", 4))
        shown = spelt(chat, prompt)
        assert shown.count("Why is it?") == shown.count(chat.task.system) == 1 and str(date.today().year) not in shown
        assert thinking in (None, chat.thinks)

        target = chat.target_ids(task.target(THOUGHT, "7"))
        assert [token in chat.stop_ids for token in target].index(True) == len(target) - 1
        thought, reply = chat.read(target[:-1])
        assert (thought, reply.strip()) == ((THOUGHT, LINE) if chat.thinks else (None, f"{THOUGHT}\n\n{LINE}"))

        engine, job = Rambler(chat), Job(task.Problem("1", "Why?", "7"), "", task.plain("Why?"), 400)
        (trace,) = graded(write_within(Generator(engine.setup, engine), "", [job], [12]))
        assert (trace.reasoning, trace.stop, trace.correct, trace.tokens) == ("First this.", "limit", True, 11)
        closed = chat.prompt_ids(job.prompt) + chat.target_ids(task.target("First this.", "7"))
        assert closed[: len(engine.prompts[-1])] == engine.prompts[-1]

        served = served_template(chat, Calibration("lines", [(2, 30.0), (4, 50.0), (8, 90.0)]))
        asked = [{"role": "user", "content": "Why is it?"}]
        options = {"chat_template": served, "add_generation_prompt": True, "tokenize": False, "budget": 50}
        assert chat.tokenizer.apply_chat_template(asked, **options) == shown


@pytest.mark.parametrize("name", KNOWN)
def test_a_sample_is_what_the_model_itself_would_write(name, chat_for):
    chat, (written, end) = chat_for(name, thinking=True), KNOWN[name]
    assert spelt(chat, chat.target_ids(task.target(THOUGHT, "7"))) == written + end
    ids = chat.tokenizer.encode(written, add_special_tokens=False)
    assert chat.read(ids) == (THOUGHT, LINE)
    assert chat.read(ids[: ids.index(chat.encode(".")[0])]) == ("First this", "")


@pytest.mark.parametrize(
    ("name", "by_default", "off"),
    [
        ("qwen3", True, "assistant\n<think>\n\n</think>\n\n"),
        ("smollm3", True, "assistant\n<think>\n\n</think>\n"),
        ("deepseek_r1_distill", True, "<think>\n\n</think>\n\n"),
        ("gptoss", True, "assistant<|channel|>final<|message|>"),
        ("gemma4", False, "<|turn>model\n"),
        ("mistral_medium_3_5", False, "[/INST]"),
        ("llama3_2", False, "<|end_header_id|>\n\n"),
    ],
)
def test_thinking_is_switched_off_in_the_models_own_way(name, by_default, off, chat_for):
    prompt, default = task.plain("Why?"), chat_for(name)
    without, thinking = chat_for(name, thinking=False), chat_for(name, thinking=True)
    assert default.thinks == by_default and spelt(without, without.prompt_ids(prompt)).endswith(off)
    assert spelt(thinking, thinking.prompt_ids(task.Prompt(prompt.text, may_think=False))).endswith(off)
    same = spelt(thinking, thinking.prompt_ids(prompt)) == spelt(without, without.prompt_ids(prompt))
    assert same == name.startswith("llama")


@pytest.mark.parametrize("instruction", [None, ""])
@pytest.mark.parametrize("working_below", [0, 40])
def test_the_served_template_chooses_the_form_as_solve_does_and_needs_no_budget(working_below, instruction, chat_for):
    chat = chat_for("qwen2_5", instruction=instruction)
    forms = Calibration("form", working_below=working_below)

    def served(question, **options):
        asked, options = [{"role": "user", "content": question}], options | {"add_generation_prompt": True}
        return chat.tokenizer.apply_chat_template(asked, chat_template=served_template(chat, forms), **options)

    for budget in (1, 39, 40, 500):
        assert served("Why?", budget=budget)["input_ids"] == chat.prompt_ids(forms.prompt("Why?", budget))
    assert served("Why?")["input_ids"] == chat.prompt_ids(task.plain("Why?"))
    for whole in (forms.prompt("Why?", 1), task.plain("Why?")):
        assert served(chat.user_text(whole) + whole.tag)["input_ids"] == chat.prompt_ids(whole)
    with pytest.raises(Exception, match="Give `budget`"):
        served("Why?", budget="many")


@pytest.mark.parametrize("unit", ["tokens", "lines"])
def test_the_served_template_calibrates_as_solve_does(unit, chat_for):
    chat, calibration = chat_for("qwen2_5"), Calibration(unit, [(1, 21.5), (2, 33.25), (4, 30.0), (9, 77.125)])

    def served(template, question, **options):
        asked = [{"role": "user", "content": question}]
        return chat.tokenizer.apply_chat_template(asked, chat_template=template, add_generation_prompt=True, **options)

    template = served_template(chat, calibration, 40)
    for budget in range(1, 90):
        question = "Wie größ " * (budget % 11) + "?"
        assert served(template, question, budget=budget)["input_ids"] == chat.prompt_ids(
            calibration.prompt(question, budget)
        )
    assert served(template, [{"type": "text", "text": "Why?"}]) == served(template, "Why?", budget="40")
    by_hand = calibration.prompt("Why?", 40)
    assert served(template, by_hand.text + by_hand.tag) == served(template, "Why?")
    half = calibration.prompt(by_hand.text, 40)
    assert served(template, by_hand.text)["input_ids"] == chat.prompt_ids(half)
    begun = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So"}]
    continued = chat.tokenizer.apply_chat_template(begun, chat_template=template, continue_final_message=True)
    assert continued["input_ids"] == chat.prompt_ids(by_hand) + chat.encode("So")
    with pytest.raises(Exception, match="Give `budget`"):
        served(served_template(chat, calibration), "Why?")
    with pytest.raises(Exception, match="takes no `budget`"):
        served(served_template(chat, None), "Why?", budget=5)


@pytest.mark.parametrize("name", ["llama3_1", "llama3_2", "gemma4"])
def test_what_llama_cpp_gives_every_template_does_not_change_the_prompt(name, chat_for):
    chat, given = chat_for(name), {"date_string": "01 Jan 2030", "enable_thinking": True, "tokenize": False}
    asked, template = [{"role": "user", "content": "Why?"}], served_template(chat, None)
    served = chat.tokenizer.apply_chat_template(asked, chat_template=template, add_generation_prompt=True, **given)
    assert served == spelt(chat, chat.prompt_ids(task.plain("Why?")))
