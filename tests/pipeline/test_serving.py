"""docs/serving.md, run as it is written, on real servers. Run with `make test-vllm` and `make test-llama-cpp`."""

import re
import subprocess
from contextlib import contextmanager

import pytest
from openai import APIStatusError, OpenAI
from transformers import AutoTokenizer

from ctrlcot import Reasoner, task
from ctrlcot.commands.export import Export, export_run
from ctrlcot.commands.served import served_template
from ctrlcot.config import Task
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.model.stack import papers_vllm
from ctrlcot.report.table import Table
from ctrlcot.store.files import read_json
from tests import servers, tiny
from tests.conftest import ROOT, SMOL, write_jsonl
from tests.pipeline.project import Project
from tests.reference import random_adapter
from tests.test_templates import FOLDER as TEMPLATES

PAGE = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
TRAIN, VLLM, LLAMA_CPP, CLIENT, ADAPTER, OLLAMA = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
BACKBONE = "Qwen/Qwen3-1.7B"
CURVE = [(1, 21.5), (2, 33.25), (4, 30.0), (9, 77.125)]
CALIBRATIONS = {"plain": None} | {unit: Calibration(unit, CURVE) for unit in ("tokens", "lines")}
CALIBRATIONS["form"] = Calibration("form", working_below=40)
BUDGET = 54  # On that curve it is about 6.5 lines, so the tag depends on the question.
QUESTIONS = ["Wie groß ist 3 × 4?", "小明有 3 支笔。 🙂  And now?\n", ' Is "x" \\ {{ y }} = é ? ', "What is 2 + 3?"]
vllm, llama_cpp = pytest.mark.vllm, pytest.mark.llama_cpp


@pytest.fixture(autouse=True)
def _has_server(request):
    if request.node.get_closest_marker("llama_cpp"):
        servers.require_llama_cpp()
    if request.node.get_closest_marker("vllm") and papers_vllm():
        pytest.skip("the page is for a recent vLLM")


def test_the_page_needs_at_most_ten_lines():
    assert all(len(re.findall(r"(?m)^.", TRAIN + server + CLIENT)) <= 10 for server in (VLLM, LLAMA_CPP))


@pytest.mark.parametrize(("kind", "budget"), [("bcr", 20), ("bcr", None), ("bfr", None)])
def test_a_merged_export_has_a_modelfile_if_its_prompt_is_fixed(table1, kind, budget, tmp_path, monkeypatch):
    monkeypatch.chdir(table1.root)
    export_run("mine", tmp_path / "out", kind, True, budget=budget)
    written = "".join(file.read_text() for file in tmp_path.glob("out/Modelfile"))
    assert bool(written) == ("Ollama" in (tmp_path / "out/README.md").read_text()) == (kind == "bfr" or bool(budget))
    assert ("approximately 20 tokens" in written) == bool(budget)


@pytest.mark.parametrize("family", ["qwen2", "llama"])
def test_a_server_of_gguf_files_is_told_whether_to_add_the_bos_token(backbone, family, tmp_path):
    chat, folder = backbone(family), tmp_path / "out"
    Export(chat, random_adapter(chat, tmp_path / "random", 0), "float32", Table("", [], [])).write(folder, True)
    assert read_json(folder / "tokenizer_config.json")["add_bos_token"] is (family == "llama")
    assert "begin_of_text" not in (folder / "Modelfile").read_text()
    assert Chat(Model(str(folder))).prompt_ids(task.plain("Why?")) == chat.prompt_ids(task.plain("Why?"))


@pytest.fixture(scope="module")
def thinker(once):
    """A toy with Qwen3's template, and a token for each of its marks."""

    def build(folder):
        tiny.build_backbone(folder, "qwen3")
        tokenizer = AutoTokenizer.from_pretrained(folder)
        tokenizer.add_tokens(["<think>", "</think>"])
        tokenizer.chat_template = (TEMPLATES / "qwen3.jinja").read_text(encoding="utf-8")
        tokenizer.save_pretrained(folder)
        tiny.teach(folder, {"thinking": None})

    return once("thinker", build)


@pytest.fixture(scope="module")
def trained(thinker, tiny_pruner, tmp_path_factory):
    """The project after the page's first lines, with its sizes made small."""
    outside = Project(tmp_path_factory.mktemp("serving"))
    outside.environment["PYTHONPATH"] += f":{ROOT}"
    turns = [[("user", problem.question), ("assistant", problem.gold)] for problem in tiny.problems()]
    write_jsonl(outside / "chats.jsonl", [{"messages": [{"role": r, "content": c} for r, c in own]} for own in turns])
    first, rest = TRAIN.replace(BACKBONE, f"{thinker} --cap 110 --dtype float32").split("\n", 1)
    outside.run("bash", "-ec", first)
    project = Project(outside / "mine")
    project.environment["PYTHONPATH"] += f":{ROOT}"
    (project / ".cache").mkdir(exist_ok=True)
    project.edit("experiment.lpd", samples=8, pruner={"model": tiny_pruner.name, "watch": tiny_pruner.name})
    project.edit("experiment.runs.mine", ratios=[0.7, 1.0], bfr_budgets=[9, 30])
    project.edit("experiment.runs.mine.recipe", epochs=1, learning_rate=1e-4)
    project.run("bash", "-ec", rest)
    return project


@contextmanager
def serving(commands, folder, tmp_path, toy=False):
    """The page's commands on a free port. Ollama's follow the conversion, and need its server first."""
    port = servers.free_port()
    variables = servers.environment(tmp_path, toy) | {"OLLAMA_HOST": f"127.0.0.1:{port}"}
    first = f"{LLAMA_CPP.splitlines()[0]}\nHOME={tmp_path} ollama serve" if commands == OLLAMA else commands
    with servers.started(first.replace("8000", str(port)), port, folder, variables) as url:
        if commands == OLLAMA:
            subprocess.run(["bash", "-ec", commands], cwd=folder, env=variables | {"HOME": tmp_path}, check=True)
        yield url


def client(url):
    return OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)


def asked(url, question, cap=None, **arguments):
    messages = [{"role": "user", "content": question}]
    return client(url).chat.completions.create(
        model="served", messages=messages, temperature=0, max_tokens=cap, extra_body={"chat_template_kwargs": arguments}
    )


def thinking(message):
    return (message.model_extra.get("reasoning") or message.model_extra.get("reasoning_content")).strip()


@pytest.mark.parametrize(
    "commands", [pytest.param(VLLM, marks=vllm, id="vllm"), pytest.param(LLAMA_CPP, marks=llama_cpp, id="llama.cpp")]
)
def test_the_ten_lines_give_an_answer_within_the_budget(trained, commands, tmp_path, monkeypatch):
    monkeypatch.chdir(trained.root)
    question, local = re.search(r'"content": "(.*?)"', CLIENT)[1], Reasoner.load("served")
    with serving(commands, trained.root, tmp_path, toy=True) as url:
        for budget in (100, 5):
            choices = []
            exec(CLIENT.replace("100", str(budget)).replace("http://127.0.0.1:8000", url), {"print": choices.append})
            (free,), message = local.solve([question], budget, limit=False), choices[0].message
            assert 0 < local._chat.count(thinking(message)) <= budget
            if budget == 100:
                assert (thinking(message), message.content.strip()) == (free.thinking, free.reply)
            else:
                assert free.tokens > budget and free.thinking.startswith(thinking(message))
        for path in ("/v1", "/v1/chat/completions"):
            solves_alike(local, url + path)
            off = [Reasoner.load("served", thinking=False, base_url=own) for own in (None, url + path)]
            ours, theirs = (reasoner.solve([question], 5, 60) for reasoner in off)
            assert theirs == ours and (ours[0].thinking, ours[0].stop) == (None, "limit")


def solves_alike(local, url):
    """With the limit, without it, and cut off while it thinks."""
    questions, remote = [p.question for p in tiny.problems()[::11]], Reasoner.load("served", base_url=url)
    for options in ({"budget": 5}, {"budget": 5, "limit": False}, {"max_new_tokens": 7, "limit": False}):
        solved = local.solve(questions, **options)
        assert remote.solve(questions, **options) == solved and all(solution.thinking for solution in solved)
    assert {solution.stop for solution in local.solve(questions, 5)} == {"limit"}


@llama_cpp
def test_ollama_answers_at_the_exports_budget_and_takes_the_limit(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(trained.root)
    question, local = tiny.problems()[0].question, Reasoner.load("served")
    with serving(OLLAMA, trained.root, tmp_path, toy=True) as url:
        assert asked(url, question).choices[0].message.content == local.solve([question], limit=False)[0].output
        solves_alike(local, f"{url}/v1/chat/completions")


@pytest.fixture
def exported(tmp_path, monkeypatch):
    """Exports a real model with a random adapter, and gives what `solve` asks it and gets from it."""

    def written(name, calibration, budget=None):
        chat = Chat(Model(SMOL), Task(system='Sei "knapp", süß {{ 1 }} \\n'))
        adapter = random_adapter(chat, tmp_path / "random", 0, alpha=2)
        export = Export(chat, adapter, "float32", Table("", [], []), True, CALIBRATIONS[calibration])
        export.write(tmp_path / name, name == "served", budget)
        reasoner = Reasoner.load(name, engine="transformers")
        prompt = CALIBRATIONS[calibration].prompt if CALIBRATIONS[calibration] else task.with_budget
        return reasoner, lambda question, length: reasoner._chat.prompt_ids(prompt(question, length))

    monkeypatch.chdir(tmp_path)
    return written


def answers_alike(url, reasoner, questions=QUESTIONS, **arguments):
    """As `solve` does, and not as the backbone does. A server may leave out a last token that splits a character."""
    settings = reasoner._decoding, reasoner._resources, reasoner._calibration
    backbone = Reasoner(Chat(Model(SMOL), reasoner._chat.task), {"bcr": None}, *settings)
    ours, untrained = (
        [solution.output.rstrip("\ufffd ") for solution in own.solve(questions, BUDGET, 24, limit=False)]
        for own in (reasoner, backbone)
    )
    served = [asked(url, q, 24, **arguments).choices[0].message.content.rstrip("\ufffd ") for q in questions]
    assert served == ours != untrained


def each_prompt():
    for budget in range(1, 90):
        question = QUESTIONS[budget % 4] + " größ" * (budget % 11)
        yield question, budget, [{"role": "user", "content": question}]


@vllm
@pytest.mark.parametrize(
    ("name", "calibration"), [("adapter", "plain"), ("served", "tokens"), ("adapter", "lines"), ("adapter", "form")]
)
def test_vllm_has_the_prompts_and_the_answers_of_solve(exported, name, calibration, tmp_path):
    reasoner, prompt = exported(name, calibration)
    on_card = re.search(r"```sh\n(.*?)\n```", (tmp_path / name / "README.md").read_text(), re.DOTALL)[1]
    commands = ADAPTER.replace(BACKBONE, SMOL) if calibration == "plain" else f"cd {name}; {on_card} --port 8000"
    with serving(commands, tmp_path, tmp_path) as url:
        for question, budget, messages in each_prompt():
            body = {"model": "served", "messages": messages, "chat_template_kwargs": {"budget": budget}}
            assert servers.post(f"{url}/tokenize", **body)["tokens"] == prompt(question, budget)
        answers_alike(url, reasoner, budget=BUDGET)
        with pytest.raises(APIStatusError, match="Give `budget`"):
            asked(url, "Why?", **({"budget": 0} if calibration == "form" else {}))
        if name == "served":
            with pytest.raises(APIStatusError, match="--reasoning-parser"):
                client(url).chat.completions.create(
                    model=name, messages=messages, extra_body=body | {"thinking_token_budget": 5}
                )
            remote = Reasoner.load(name, base_url=f"{url}/v1/chat/completions")
            assert remote.solve(QUESTIONS, 6, 24) == reasoner.solve(QUESTIONS, 6, 24)


@llama_cpp
@pytest.mark.parametrize("calibration", CALIBRATIONS)
def test_llama_cpp_has_the_prompts_and_the_answers_of_solve(exported, calibration, tmp_path):
    reasoner, prompt = exported("served", calibration)
    with serving(LLAMA_CPP, tmp_path, tmp_path) as url:
        for question, budget, messages in each_prompt():
            text = servers.post(f"{url}/apply-template", messages=messages, chat_template_kwargs={"budget": budget})
            tokens = servers.post(f"{url}/tokenize", content=text["prompt"], add_special=True)["tokens"]
            assert tokens == prompt(question, budget)
        answers_alike(url, reasoner, budget=BUDGET)
        with pytest.raises(APIStatusError, match="Give `budget`"):
            asked(url, "Why?", budget=0)
        if calibration == "plain":
            remote = Reasoner.load("served", base_url=f"{url}/v1/chat/completions")
            assert remote.solve(QUESTIONS, 6, 24) == reasoner.solve(QUESTIONS, 6, 24)


@llama_cpp
def test_ollama_has_the_prompts_and_the_answers_of_solve(exported, tmp_path):
    reasoner, prompt = exported("served", "lines", BUDGET)
    with serving(OLLAMA, tmp_path, tmp_path) as url:
        for question, _, messages in list(each_prompt())[:22]:
            shown = servers.post(f"{url}/api/chat", model="served", messages=messages, _debug_render_only=True)
            text = reasoner._chat.plain.decode(prompt(question, BUDGET), skip_special_tokens=False)
            assert shown["_debug_info"]["rendered_template"] == text
        assert [asked(url, q, 1).usage.prompt_tokens for q in QUESTIONS] == [len(prompt(q, BUDGET)) for q in QUESTIONS]
        # Ollama keeps its attention cache in 16 bits, which tips a near tie in the second question's answer.
        answers_alike(url, reasoner, [QUESTIONS[0], *QUESTIONS[2:]])


FAMILIES = "qwen2_5 qwen3 deepseek_r1_distill gptoss llama3_1 llama3_2 gemma gemma3 gemma4 mistral_medium_3_5 smollm3"


@llama_cpp
def test_llama_cpps_jinja_renders_each_family_as_pythons_does(thinker, tmp_path):
    variables = servers.environment(tmp_path, toy=True)
    convert = ["convert_hf_to_gguf.py", thinker, "--outfile", tmp_path / "toy.gguf"]
    subprocess.run(convert, env=variables, check=True)
    question, calibration, different = QUESTIONS[0], CALIBRATIONS["lines"], {}
    for name in FAMILIES.split():
        for thinks in (None, True, False):
            chat, port = Chat(Model(str(thinker)), Task(system="Sei süß.", thinking=thinks)), servers.free_port()
            chat.tokenizer.chat_template = (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")
            chat.tokenizer.bos_token = "<|endoftext|>"
            (tmp_path / "served.jinja").write_text(served_template(chat, calibration), encoding="utf-8")
            command = f"llama-server -m toy.gguf --chat-template-file served.jinja --host 127.0.0.1 --port {port}"
            with servers.started(command, port, tmp_path, variables) as url:
                body = {"messages": [{"role": "user", "content": question}], "chat_template_kwargs": {"budget": BUDGET}}
                served = servers.post(f"{url}/apply-template", **body)["prompt"]
            ours = chat.plain.decode(chat.prompt_ids(calibration.prompt(question, BUDGET)), skip_special_tokens=False)
            different |= {} if served == ours else {(name, thinks): (served, ours)}
    assert different == {}
