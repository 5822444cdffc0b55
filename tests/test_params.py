"""params.yaml: the experiments that ship, and the errors that come before any model loads."""

import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from ctrlcot.cli import main
from ctrlcot.core.config import load_params
from ctrlcot.tools.graph import make_rules
from ctrlcot.tools.preflight import select_experiment
from tests.conftest import ROOT
from tests.server import serving


@pytest.fixture
def params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    select_experiment("demo")
    return tmp_path / "params.yaml"


def refusal(*arguments):
    result = CliRunner().invoke(main, arguments)
    assert isinstance(result.exception, SystemExit) and result.output.count("\n") == 1
    return result.output


def test_every_experiment_validates_and_selecting_it_changes_one_line(params):
    before = params.read_text().splitlines()
    for name in load_params().experiments:
        select_experiment(name)
        assert load_params().experiment.name == name
        assert set(params.read_text().splitlines()) - set(before) <= {f"experiment: *experiment-{name}"}
    assert "has no experiment `papr`; use demo, " in refusal("select", "papr")


def test_the_papers_graph_resolves_for_every_target(params, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(params.parent / "site"))
    shutil.copy(ROOT / "dvc.yaml", ".")
    subprocess.run([sys.executable, "-m", "dvc", "init", "-q", "--no-scm"], check=True)
    select_experiment("paper")
    runs = load_params().experiment.runs
    assert len(runs) == 6 and runs["qwen7b-gsm8k"].budgets == {"High": 125, "Mid": 150, "Low": 175}
    table1, everything = (set(make_rules([target]).split("\n")[0].split()[2:]) for target in ("table1", "report"))
    assert {f"{stage}@{run}" for stage in ("hra", "eval_bfr", "eval_tokenskip") for run in runs} < table1
    assert {"ablations@qwen7b-math", "table2", "table8", "figures", "recover@qwen3b-math"} < everything - table1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hra_cap: 2048", "hra_cap: 2048\n      ratio: [1]", "runs.demo: unknown key `ratio`; did you mean `ratios`?"),
        ("&paper-ratios [0.3,", "&paper-ratios [1.5,", "ratios.0: Input should be less than or equal to 1, not 1.5"),
        ("&paper-ratios [0.3,", "&paper-ratios [0.4,", "listed twice"),
        ("budgets: {High: 8,", "budgets: {High: 0,", "a budget is a positive whole number"),
        ("strengths: [High, Mid", "strengths: [Hi, Mid", "'High', 'Mid'"),
        ("teacher: *rules", "teacher: *gpt-4", "needs a key; set OPENAI_API_KEY"),
        ("teacher: *rules", "teacher: {model: gpt-4, key_variable: sk-secret}", "key_variable"),
        ("backbone: *smollm2-135m", "backbone: {<<: *hub, model: .}", "DVC must watch it"),
        ("train: {synthetic: 400}", "train: {file: mine.csv}", "add `watch: mine.csv`"),
        ("experiment: *experiment-demo", "experiment: *experiment-none", "not valid YAML"),
    ],
)
def test_bad_params_give_one_line_with_the_cause(params, old, new, message):
    assert old in params.read_text()
    params.write_text(params.read_text().replace(old, new))
    said = refusal("check")
    assert message in said and "sk-secret" not in said


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (403, "GatedRepo", "is gated; accept its licence"),
        (404, "RepoNotFound", "is neither a folder nor a model on the hub"),
        (404, "RevisionNotFound", "has no revision `main`"),
    ],
)
def test_a_gated_or_missing_model_gives_one_line(params, monkeypatch, status, code, message):
    with serving(lambda *_: (status, {}, {"X-Error-Code": code})) as hub:
        for name, value in {"HF_ENDPOINT": hub, "HF_HUB_CACHE": params.parent / "hub", "NO_PROXY": "127.0.0.1"}.items():
            monkeypatch.setenv(name, str(value))
        result = subprocess.run([sys.executable, "-m", "ctrlcot", "fetch"], capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and message in result.stderr
