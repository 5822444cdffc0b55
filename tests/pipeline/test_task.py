"""A task of the user's own, on a model that thinks, from `init` to the export."""

import re

import pytest
from transformers import AutoTokenizer

from ctrlcot import Reasoner, task
from ctrlcot.commands.cli import main
from tests import tiny
from tests.conftest import ROOT, read_jsonl, write_jsonl
from tests.pipeline.project import Project

(GRADER,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tasks.md").read_text(), re.DOTALL)
TASK = {"system": "You count pens.", "answer_format": "Answer: {answer}"}


@pytest.fixture
def project(tiny_pruner, tmp_path):
    model = tmp_path / "model"
    model.mkdir()
    tiny.build_backbone(model, "qwen3")
    tiny.teach(model, TASK)
    turns = [("system", "user", "assistant"), *((TASK["system"], p.question, p.gold) for p in tiny.problems())]
    rows = [{"messages": [{"role": r, "content": c} for r, c in zip(turns[0], own, strict=True)]} for own in turns[1:]]
    (tmp_path / "check.py").write_text(GRADER)
    options = ["--model", model, "--train", write_jsonl(tmp_path / "chats.jsonl", rows), "--cap", "110", "--dtype"]
    options += ["float32", "--answer-format", TASK["answer_format"], "--grader", tmp_path / "check.py"]
    main(["init", *map(str, [tmp_path / "project", *options])], standalone_mode=False)
    made = Project(tmp_path / "project")
    (made / ".cache").mkdir()
    made.edit("experiment.lpd", samples=8, pruner={"model": tiny_pruner.name, "watch": tiny_pruner.name})
    made.edit("experiment.runs.mine", ratios=[0.7, 1.0], strengths=["High"], budgets={"High": 9}, bfr_budgets=[9, 30])
    made.edit("experiment.runs.mine.recipe", epochs=1, learning_rate=1e-4)
    made.edit("experiment.methods", prompted=["thinking-off", "truncation"], trained=[])
    return made


def test_the_task_reaches_the_prompts_the_tables_the_export_and_dvc(project, tmp_path):
    output = project.run("make", "table1")
    scores, traces = (
        project.json("metrics/table1.json")["mine"],
        read_jsonl(project / "artifacts/grade/mine/traces.jsonl"),
    )
    thinking, off = scores["Original"]["-"], scores["Thinking off"]["-"]
    assert 0 < thinking["accuracy"] < 100 and off["accuracy"] > 0 and 0 < thinking["tokens"] < thinking["total_tokens"]
    for trace in traces:
        if trace["method"] in ("Original", "CtrlCoT", "BFR"):
            assert trace["thinking"] and trace["output"] == "Answer: 7"
        assert trace["method"] != "Thinking off" or (trace["thinking"] is None and "\n\nAnswer: 7" in trace["output"])
    assert "Thinking off" in {
        trace["method"] for trace in read_jsonl(project / "artifacts/grade/mine/validation.jsonl")
    }
    assert "## Recommendation" in output

    project.ctrlcot("export", "mine", tmp_path / "out", "--budget", "5")
    assert project.json(tmp_path / "out/ctrlcot.json")["task"].items() >= (TASK | {"grader": "mine"}).items()
    reasoner, question = Reasoner.load(tmp_path / "out"), tiny.problems()[0].question
    (solution,) = reasoner.solve([question])
    assert (solution.stop, solution.reply) == ("limit", "Answer: 7") and 0 < solution.tokens <= 5
    served = AutoTokenizer.from_pretrained(tmp_path / "out").apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, tokenize=False
    )
    assert served.count(TASK["system"]) == 1 and "end with: Answer: ..." in served and "boxed" not in served
    assert reasoner._chat.tokenizer.encode(served) == reasoner._chat.prompt_ids(task.with_budget(question, 5))

    project.append("graders/mine.py", "\n\ndef grade(gold, output):\n    return gold != '8'\n")
    assert {"grade@mine", "table1"} <= project.make("table1")
    assert project.json("metrics/table1.json")["mine"]["Original"]["-"]["accuracy"] > thinking["accuracy"]
    assert project.work("answer", "mine/original")["rows_generated"] == 0
