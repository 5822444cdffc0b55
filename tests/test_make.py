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
    rules = (
        "every: a b\\na b:\\n\\t@touch $@; for _ in 1 2 3 4 5; do test -e a -a -e b && break || sleep 1; done; ls a b"
    )
    scripts = {
        "scripts/install.sh": 'mkdir -p .venv; echo "installed $*"',
        "bin/nvidia-smi": "",
        "bin/python3": "echo 'Python was started'; exit 1",
        "bin/ctrlcot": f"if [ $1 = rules ]; then printf '{rules}\\n'; else echo \"$*\"; fi",
    }
    for name, script in scripts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(*arguments):
        command = [shutil.which(request.param), "CTRLCOT=ctrlcot", *arguments]
        environment = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
        result = subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout
        return result.stdout

    return run


def test_vllm_is_installed_beside_a_gpu_and_what_is_installed_needs_no_uv(make):
    assert re.search(r"(?m)^installed .* newest 1$", make("setup"))
    assert make("train") == "repro train_bfr\n"


def test_a_login_node_with_no_gpu_keeps_the_vllm_that_it_was_given(make):
    assert "newest 1" in make("setup", "GPU=", "VLLM=1")
    assert make("train", "GPU=") == "repro train_bfr\n"
    assert "newest 0" in make("setup", "GPU=", "VLLM=0")


@pytest.mark.parametrize("flags", ["-j2", "-kj2"])
def test_stages_run_side_by_side(make, flags):
    assert make(flags, "train").endswith("a\nb\na\nb\n")


@pytest.mark.parametrize("flags", [" --jobserver-fds=3,4 -j", " --jobserver-fds=3,4 -kj"])
def test_the_way_in_which_make_3_passes_on_its_jobs_is_understood(make, tmp_path, flags):
    makefile = tmp_path / "Makefile"
    makefile.write_text(makefile.read_text().replace("$(MAKEFLAGS)", "$(OLD_FLAGS)"))
    assert make("-j2", f"OLD_FLAGS={flags}", "train").endswith("a\nb\na\nb\n")


def test_no_lookup_needs_make_to_know_the_shells_builtins():
    """Make starts a plain command without a shell, and before 4.3 it took `command` for a program."""
    lookups = re.findall(r"\$\(shell (command [^)]*)\)", (ROOT / "Makefile").read_text())
    assert lookups and all(set(lookup) & set(";|&<>") for lookup in lookups)
