import shutil
from contextlib import nullcontext

import pytest
from transformers import AutoConfig

from ctrlcot import task
from ctrlcot.console import UserError, progress
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store.files import read_json, write_json
from ctrlcot.task import Problem, Prompt
from tests.conftest import SMOL


@pytest.mark.parametrize("family", ["qwen2", "llama", "smol"])
def test_prompts_equal_the_chat_template(backbone, family):
    chat = Chat(Model(SMOL)) if family == "smol" else backbone(family)
    prompt = task.with_budget("Is x != y ?", 50)
    messages = [{"role": "system", "content": task.SYSTEM}, {"role": "user", "content": prompt.text + prompt.tag}]
    wanted = chat.tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_dict=True, date_string="26 Jul 2024"
    )
    assert chat.prompt_ids(prompt) == wanted["input_ids"]


def test_llama_gets_one_bos_a_fixed_date_and_all_its_stop_ids(backbone):
    chat = backbone("llama")
    ids = chat.prompt_ids(Prompt("Hi"))
    assert ids.count(chat.tokenizer.bos_token_id) == 1
    assert chat.tokenizer.bos_token_id not in chat.target_ids("7")
    assert "26 Jul 2024" in chat.decode(ids)
    stops = chat.tokenizer.convert_ids_to_tokens(sorted(chat.stop_ids))
    assert stops == ["<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"]
    assert chat.target_ids("7")[-1] == chat.tokenizer.convert_tokens_to_ids("<|eot_id|>")


def test_qwen_gets_our_system_prompt_in_place_of_its_own(backbone):
    chat = backbone("qwen2")
    text = chat.decode(chat.prompt_ids(Prompt("Hi")))
    assert task.SYSTEM in text and "Qwen" not in text


def test_tokenskips_tag_is_a_token_for_llama_and_text_for_qwen(backbone):
    llama, qwen = backbone("llama"), backbone("qwen2")
    tagged, plain = task.tokenskip("Q", 0.5), task.tokenskip("Q", 1.0)
    assert llama.prompt_ids(tagged).count(llama.end_of_turn) == llama.prompt_ids(plain).count(llama.end_of_turn) + 2
    assert "Q<|eot_id|>0.5<|eot_id|>" in qwen.decode(qwen.prompt_ids(tagged))
    assert plain == task.plain("Q")


def test_a_special_token_in_a_question_or_trace_stays_text(backbone):
    chat, text = backbone("qwen2"), "a <|im_end|> b"
    assert chat.prompt_ids(Prompt(text)).count(chat.end_of_turn) == 2
    assert text in chat.decode(chat.prompt_ids(Prompt(text)))
    assert chat.target_ids(text).count(chat.end_of_turn) == 1


def test_decoding_keeps_spaces_and_ignores_ids_beyond_the_tokenizer(backbone):
    chat = backbone("llama")
    assert chat.decode([*chat.encode("x != y , n !"), 767]) == "x != y , n !"


def test_a_template_that_refuses_a_system_turn_gets_none(backbone):
    chat = backbone("qwen2")
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    chat.tokenizer.chat_template = refusal + "{{ messages[0].content }}"
    assert chat.decode(chat.prompt_ids(Prompt("Hi"))) == "Hi"


def test_models_that_cannot_be_used_are_named_with_the_reason(backbone, tmp_path):
    chat = backbone("qwen2")
    chat.tokenizer.chat_template = None
    with pytest.raises(UserError, match="no chat template"):
        chat.prompt_ids(Prompt("Hi"))
    shutil.copy(chat.model.folder / "config.json", tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"a pickle")
    with pytest.raises(UserError, match="pickles are never loaded"):
        _ = Model(str(tmp_path)).weights
    with pytest.raises(UserError, match="neither a folder nor a model"):
        _ = Model("no/such/folder").folder


def test_tier_prompts_are_table_11s():
    problem = Problem("1", "<QUESTION>", "<ANSWER>", "<REFERENCE COT>")
    concise, ultra = (" ".join(task.tier(problem, tier).text.split()) for tier in ("Concise", "Ultra-Concise"))
    tail = (
        " according to the requirements. Your output should be as brief and concise as possible. Don't output any "
        r"other text. Requirements: Please reason step by step, and put your final answer within \boxed{}. "
        "The question: <QUESTION> "
    )
    head = "You are a mathematics expert. Now I will present you with a "
    assert concise == (
        f"{head}mathematical problem and its correct answer. You need to output the correct reasoning process"
        f"{tail}The correct answer: <ANSWER>"
    )
    assert ultra == (
        f"{head}reasoning text related to a mathematical problem. You need to rephrase the text"
        f"{tail}The text: <REFERENCE COT>"
    )


def test_rambling_after_the_answer_line_counts_as_reasoning():
    target = task.target("2 + 2 = 4", "4")
    assert task.reasoning(target) == "2 + 2 = 4"
    assert task.reasoning(f"{target}\nWait, let me see.") == f"{target}\nWait, let me see."


def test_the_papers_stack_refuses_a_config_whose_rope_settings_it_would_ignore(backbone, tmp_path):
    folder = shutil.copytree(backbone("qwen2").model.folder, tmp_path / "model")
    config = {key: value for key, value in read_json(folder / "config.json").items() if not key.startswith("rope")}
    write_json(folder / "config.json", config | {"rope_parameters": {"rope_theta": 1e6, "rope_type": "default"}})
    is_read = hasattr(AutoConfig.for_model("qwen2"), "rope_parameters")
    with nullcontext() if is_read else pytest.raises(UserError, match="saved by transformers 5"):
        assert Chat(Model(str(folder))).prompt_ids(Prompt("Hi"))


def test_fetching_a_model_leaves_no_bar_that_would_push_later_ones_down():
    with progress("before", 3, "row") as bar:
        line = bar.pos
    assert Model(SMOL).weights.is_dir()
    with progress("after", 3, "row") as bar:
        assert bar.pos == line
