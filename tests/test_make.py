"""The Makefile itself. OLD_MAKES may name other versions of make to try, separated by spaces."""

import os
import re
import shutil
import subprocess

import pytest

from tests.conftest import ROOT


@pytest.fixture(params=["make", *os.environ.get("OLD_MAKES", "").split()])
def make(request, tmp_path):
    """Runs in a copy with stand-ins for the installer and the command, on a machine that has a GPU and no uv."""
    for name in ("Makefile", "pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "requirements", tmp_path / "requirements")
    scripts = {
        "scripts/install.sh": 'mkdir -p .venv; echo "installed $*"',
        "bin/nvidia-smi": "",
        "bin/python3": "echo 'Python was started'; exit 1",
        "bin/ctrlcot": 'echo "$*"',
    }
    for name, script in scripts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(*arguments, warning=""):
        command = [shutil.which(request.param), "CTRLCOT=ctrlcot", *arguments]
        environment = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
        result = subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True)
        assert not result.returncode and re.fullmatch(warning, result.stderr, re.DOTALL), result
        return result.stdout

    return run


def test_vllm_is_installed_beside_a_gpu_and_what_is_installed_needs_no_uv(make):
    assert re.search(r"(?m)^installed .* newest 1$", make("setup"))
    assert make("train") == "repro --jobs 1 train_bfr\n"


def test_a_login_node_with_no_gpu_keeps_the_vllm_that_it_was_given(make):
    assert "newest 1" in make("setup", "GPU=", "VLLM=1")
    assert make("train", "GPU=") == "repro --jobs 1 train_bfr\n"
    assert "newest 0" in make("setup", "GPU=", "VLLM=0")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-j2", "2"),
        ("-j 12", "12"),
        ("-kj2", "2 --keep-going"),
        ("-j", "0"),
        ("-j3 EXPERIMENT=k", "3"),
        ("JOBS=4", "4"),
    ],
)
def test_the_jobs_are_passed_on(make, flags, options):
    assert make(*flags.split(), "train").endswith(f"repro --jobs {options} train_bfr\n")


def test_a_make_that_does_not_tell_its_jobs_gets_a_message(make, tmp_path):
    makefile, old = tmp_path / "Makefile", "OLD_FLAGS= --jobserver-fds=3,4 -j"
    makefile.write_text(makefile.read_text().replace("$(MAKEFLAGS)", "$(OLD_FLAGS)"))
    assert make(old, "train", warning=".*Add JOBS=N.*").endswith("repro --jobs 1 train_bfr\n")
    assert make(old, "JOBS=2", "train").endswith("repro --jobs 2 train_bfr\n")


def test_no_lookup_needs_make_to_know_the_shells_builtins():
    """Make starts a plain command without a shell, and before 4.3 it took `command` for a program."""
    lookups = re.findall(r"\$\(shell (command [^)]*)\)", (ROOT / "Makefile").read_text())
    assert lookups and all(set(lookup) & set(";|&<>") for lookup in lookups)
