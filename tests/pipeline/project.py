"""A small real project, and running commands in it."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from ctrlcot.commands.experiments import write_params
from ctrlcot.commands.init import init_project
from tests import tiny

AUDIT = Path(__file__).with_name("audit")
CONTROLS = ["hra-alone", "reference-sft", "tokenskip-matched", "original-limited", "chain-of-draft"]


class Project:
    warm = ""

    def __init__(self, root):
        self.root = root
        self.environment = os.environ | {
            "PYTHONPATH": str(AUDIT),
            "WARM_PYTHON": self.warm,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DVC_SITE_CACHE_DIR": str(root / ".cache/dvc"),
            "MAKEFLAGS": "",
            "PYTHONDONTWRITEBYTECODE": "",
            **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
        }

    def __truediv__(self, name):
        return self.root / name

    def cold(self):
        """Its stages will be processes of their own, which signals reach."""
        self.environment["WARM_PYTHON"] = ""
        return self

    def start(self, *command):
        return subprocess.Popen(
            command, cwd=self.root, env=self.environment, text=True, start_new_session=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip

    def run(self, *command, fails=False):
        process = self.start(*command)
        output = process.communicate()[0]
        assert bool(process.returncode) == fails, output
        return output

    def ctrlcot(self, *arguments, fails=False):
        return self.run("python3", "-m", "ctrlcot", *arguments, fails=fails)

    def repro(self, *targets):
        """The stages that ran."""
        return stages_run(self.run("dvc", "repro", *targets))

    def make(self, *targets):
        """The same, as the Makefile runs them."""
        return stages_run(self.run("make", *targets))

    def dvc_json(self, *arguments):
        return json.loads(self.run("dvc", *arguments, "--json"))

    def json(self, name):
        return json.loads((self / name).read_text())

    def work(self, stage, run="mine"):
        return self.json(f"artifacts/{stage}/{run}/manifest.json")["work"]

    def metrics(self):
        return {file.name: file.read_bytes() for file in (self / "metrics").glob("table1.*")}

    def params(self):
        return YAML(typ="safe").load(self / "params.yaml")

    def edit(self, path, **changes):
        params = at = self.params()
        for key in path.split("."):
            at = at[key]
        at.update(changes)
        write_params(params["experiment"], params["resources"], params["selected"], self / "params.yaml")

    def append(self, name, text):
        with (self / name).open("a") as file:
            file.write(text)

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "-qm", "Results")

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns("dvc"))
        return Project(root)


def stages_run(output):
    return set(re.findall(r"(?m)^== (\S+)$", output))


def write_problems(file, problems):
    with file.open("w", newline="") as opened:
        rows = [[problem.question, problem.gold, problem.reference, problem.level] for problem in problems]
        csv.writer(opened).writerows([["Question", "Answer", "Solution", "Level"], *rows])


def create(root, backbone, pruner):
    """What `ctrlcot init` writes, with every size made small and every kind of study switched on."""
    problems = root.parent / f"{root.name}.csv"
    write_problems(problems, tiny.problems()[:44])
    init_project(root, str(backbone), str(problems), None, {}, cap=64)
    write_problems(root / "data/other.csv", tiny.problems()[44:])
    project = Project(root)
    (project / ".cache").mkdir()
    project.edit("experiment.lpd", cap=64, samples=8, pruner={"model": pruner.name, "watch": pruner.name})
    project.edit(
        "experiment.runs.mine", cap=64, hra_cap=64, ratios=[0.7, 1.0], strengths=["High", "Low"],
        budgets={"High": 8}, bfr_budgets=[8, 30], tokenskip_scaled_cap=True,
        mild={"strengths": ["Low-"], "budgets": "auto"},
        strong={"strengths": ["High+"], "budgets": {"High+": 4}, "tokenskip_ratios": [0.4, 1.0]},
    )  # fmt: skip
    project.edit("experiment.runs.mine", lengths={"High": 5})
    project.edit("experiment.runs.mine.options", plus_recipe={"epochs": 1})
    studies = {"ablations": ["dag"], "min_ratios": [1.0], "seeds": [7], "transfer": ["other"], "controls": CONTROLS}
    for study, values in studies.items():
        project.edit(f"experiment.{study}", each=values)
    project.edit("experiment.runs.mine.recipe", epochs=2, learning_rate=0.01)
    project.edit("experiment.runs.mine.dataset", other_tests={"other": {"file": "data/other.csv"}})
    # This seed puts problems that the backbone gets wrong into every split.
    for owner in ("lpd", "runs.mine"):
        project.edit(f"experiment.{owner}.dataset", seed=41)
        # Exact equality is promised in float32, which `auto` is not on every processor.
        project.edit(f"experiment.{owner}.decoding", dtype="float32")
    project.edit("resources", checkpoint_seconds=0)
    return project
