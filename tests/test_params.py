"""params.yaml: the experiments that ship, and the errors that come before any model loads."""

import os
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from ctrlcot.commands.cli import main
from ctrlcot.commands.experiments import select_experiment
from ctrlcot.commands.graph import would_run
from ctrlcot.config import load_params, read_yaml
from tests.conftest import ROOT
from tests.server import serving


@pytest.fixture
def params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    shutil.copy(ROOT / "experiments.yaml", tmp_path)
    select_experiment("demo")
    return tmp_path / "params.yaml"


def refusal(*arguments):
    result = CliRunner().invoke(main, arguments)
    assert isinstance(result.exception, SystemExit) and result.output.count("\n") == 1
    return result.output


def test_selecting_an_experiment_loses_no_edit(params):
    params.write_text(
        params.read_text().replace("hra_cap: 96", "hra_cap: 99").replace("concurrency: 8", "concurrency: 3")
    )
    select_experiment("demo")
    assert load_params().experiment.runs["demo"].hra_cap == 99
    select_experiment("paper")
    select_experiment(list(read_yaml(params.with_name("experiments.yaml"))["experiments"])[-1])
    assert (load_params().experiment.runs["demo"].hra_cap, load_params().resources.concurrency) == (99, 3)

    select_experiment("demo")
    stored = params.with_name("experiments.yaml")
    stored.write_text(stored.read_text().replace("hra_cap: 96", "hra_cap: 77"))
    select_experiment("demo")
    assert load_params().experiment.runs["demo"].hra_cap == 77


def test_every_experiment_can_be_selected(params):
    for name in read_yaml(ROOT / "experiments.yaml")["experiments"]:
        select_experiment(name)
        assert load_params().experiment.name == name and "&" not in params.read_text()
    assert "has no experiment `papr`; use demo, " in refusal("select", "papr")


def test_the_papers_graph_resolves_for_every_target(params, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(params.parent / "site"))
    shutil.copy(ROOT / "dvc.yaml", ".")
    subprocess.run([sys.executable, "-m", "dvc", "init", "-q", "--no-scm"], check=True)
    select_experiment("paper")
    runs = load_params().experiment.runs
    assert len(runs) == 6 and runs["qwen7b-gsm8k"].budgets == {"High": 125, "Mid": 150, "Low": 175}
    table1, everything = (set(would_run([target])) for target in ("table1", "report"))
    assert {f"{stage}@{run}" for stage in ("hra", "eval_bfr", "original") for run in runs} < table1
    assert {
        "ablations@qwen7b-math-lpd",
        "tables@table2",
        "sweeps@qwen14b-math-mild",
        "figures",
        "recover@qwen3b-math",
    } < everything - table1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hra_cap: 96", "hra_cap: 96\n      ratio: [1]", "runs.demo: unknown key `ratio`; did you mean `ratios`?"),
        (" ratios: [0.4,", " ratios: [1.5,", "ratios.0: Input should be less than or equal to 1, not 1.5"),
        (" ratios: [0.4,", " ratios: [1.0,", "listed twice"),
        ("budgets: {High: 5,", "budgets: {High: 0,", "a budget is a positive whole number"),
        ("strengths: [High, Low", "strengths: [Hi, Low", "'High', 'Mid'"),
        ("model: rules", "model: gpt-4", "needs a key; set OPENAI_API_KEY"),
        ("model: rules", "model: gpt-4, key_variable: sk-secret", "key_variable"),
        ("model: HuggingFaceTB/SmolLM2-360M-Instruct", "model: .", "DVC must watch it"),
        ("train: {synthetic: 400}", "train: {file: mine.csv}", "add `watch: mine.csv`"),
        ("options: {}", "options: {fs_bon_answer_format: Answer}", "options: an answer format is one line"),
        ("options: {}", "options: {fs_bon_samples: 0}", "options.fs_bon_samples: Input should be greater than 0"),
        ("options: {}", "options: {plus_samples: two}", "plus_samples: Input should be a valid integer, not two"),
        ("options: {}", "options: {plus_recipe: {epoch: 2}}", "options.plus_recipe: unknown key `epoch`; did you"),
        ("options: {}", "options: {fs-bon_samples: 2}", "did you mean `fs_bon_samples`?"),
        ("options: {}", "options: {plus_answerformat: 'A: {answer}'}", "did you mean `plus_answer_format`?"),
        ("name: demo", "name: *none", "not valid YAML"),
        ("runs: [demo]", "runs: [dmeo]", "ablations.runs names `dmeo`, which is no run; use demo"),
        ("strengths: [Low-, Low--]", "strengths: []", "needs `mild.strengths`"),
        (
            "trained: [tokenskip]",
            "trained: [tokenskp]",
            "write a method of that name in methods/, or use chain-of-draft",
        ),
    ],
)
def test_bad_params_give_one_line_with_the_cause(params, old, new, message):
    assert old in params.read_text()
    params.write_text(params.read_text().replace(old, new))
    said = refusal("check")
    assert message in said and "sk-secret" not in said


def test_options_of_a_users_own_method_are_free(params):
    (folder := params.with_name("methods")).mkdir()
    (folder / "plus2.py").write_text("def answer(lab, model): lab.params.options['plus2_samples']")
    options = "options: {plus2_samples: 3, plus2_answer_format: 'A: {answer}', rounds: 2}"
    params.write_text(params.read_text().replace("options: {}", options))
    assert CliRunner().invoke(main, ["check"]).exit_code == 0
    (folder / "plus2.py").unlink()
    assert "no method reads `plus2_samples`" in refusal("check")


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


def test_a_time_out_that_means_never_still_reaches_the_hub(tmp_path):
    download = "import ctrlcot, huggingface_hub; huggingface_hub.hf_hub_download('some/model', 'config.json')"
    with serving(lambda *_: (404, {}, {"X-Error-Code": "RepoNotFound"})) as hub:
        given = {"HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_ETAG_TIMEOUT": "1500000000"}
        environment = os.environ | given | {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1"}
        result = subprocess.run([sys.executable, "-c", download], env=environment, capture_output=True, text=True)
    assert "RepositoryNotFoundError" in result.stderr and "OverflowError" not in result.stderr
