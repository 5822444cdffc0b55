"""The order of stages, and real DVC under it."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from dvc.repo import Repo
from hypothesis import given
from hypothesis import strategies as st

from ctrlcot.commands import graph
from ctrlcot.commands.schedule import side_by_side
from ctrlcot.console import UserError


@given(st.lists(st.sets(st.integers(0, 8)), max_size=9), st.integers(1, 4))
def test_each_stage_runs_once_and_after_those_it_waits_for(needs, jobs):
    waits = {n: [other for other in others if other < n] for n, others in enumerate(needs)}
    ended = []

    def run(stage):
        assert set(waits[stage]) <= set(ended)
        ended.append(stage)

    side_by_side(waits, run, jobs, False, threading.Event())
    assert sorted(ended) == list(waits)


@pytest.fixture
def pipeline(tmp_path, monkeypatch):
    """Writes a dvc.yaml in which a chain of three stands beside `a` and `b`. Its result tells what has run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    Repo.init(no_scm=True).close()
    waits = {"a": [], "b": [], "first": [], "second": ["first"], "third": ["second"], "table": ["a", "b", "third"]}

    def write(**commands):
        stages = {
            name: {"cmd": f"echo {name} >> log; {commands.get(name, 'true')} && echo {name} > {name}", "outs": [name]}
            | {"deps": ["shared", *waits.get(name, [])]}
            for name in [*waits, *graph._PINS]
        }
        Path("shared").write_text("code")
        Path("dvc.yaml").write_text(json.dumps({"stages": stages}))
        return lambda: Path("log").read_text().split()[len(graph._PINS) :]

    return write


def test_the_pins_go_first_and_the_longest_chain_never_waits_behind_other_stages(pipeline):
    ran = pipeline()
    graph.reproduce(["table"], 1, False)
    assert Path("log").read_text().split()[:7] == [*graph._PINS, "first", "second"] and ran()[-1] == "table"


@pytest.mark.parametrize("jobs", [3, 0])
def test_stages_overlap_and_dvc_finds_them_all_done(pipeline, jobs):
    meet = "timeout 30 sh -c 'until [ $(grep -cx -e a -e b -e first log) = 3 ]; do sleep 0.01; done'"
    ran = pipeline(a=meet, b=meet, first=meet)
    graph.reproduce(["table"], jobs, False)
    assert len(ran()) == 6 and Repo().status() == {}
    assert not any(json.loads(Path(".dvc/tmp/rwlock").read_text()).values())


@pytest.mark.parametrize(("keep_going", "others"), [(False, []), (True, ["a", "b"])])
def test_a_failure_is_named_nothing_runs_on_its_output_and_finished_work_is_kept(pipeline, keep_going, others):
    ran = pipeline(second="false")
    with pytest.raises(UserError, match="failed to run: echo second"):
        graph.reproduce(["table"], 1, keep_going)
    assert ran() == ["first", "second", *others]
    assert set(graph.would_run(["table"])) == {"second", "third", "table", "a", "b"} - set(others)


def interrupted(jobs, prelude=""):
    """A run in a process group of its own, which Ctrl-C must end. A shell's background job would ignore it."""
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += f"{prelude}\nfrom ctrlcot.commands.graph import reproduce; reproduce(['table'], {jobs}, True)"
    ended = subprocess.run([sys.executable, "-c", script], start_new_session=True, timeout=90, capture_output=True)
    assert ended.returncode == -signal.SIGINT, ended.stderr


def test_ctrl_c_stops_every_command_and_keeps_finished_work(pipeline):
    pipeline(a="sleep 100", b="sleep 100", second="kill -INT 0; sleep 100")
    interrupted(3)
    assert set(graph.would_run(["table"])) == {"second", "third", "table", "a", "b"}


def test_no_command_starts_after_ctrl_c(pipeline):
    prelude = """if True:
        import os
        from dvc.stage import Stage
        def save_deps(stage, saved=Stage.save_deps, **options):
            if stage.name == "second":
                os.killpg(0, signal.SIGINT)
                stage.repo.lock.interrupted.wait(30)
            return saved(stage, **options)
        Stage.save_deps = save_deps
    """
    ran = pipeline()
    interrupted(1, prelude)
    assert ran() == ["first"]
