import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctrlcot.console import UserError
from ctrlcot.grading import pool
from ctrlcot.grading.grader import grade, self_check
from tests.conftest import ROOT

ALGEBRA = ([r"\sqrt{4}"], [r"\boxed{2}"])


@pytest.fixture
def workers_run(monkeypatch):
    """Have new workers run this code in place of their own."""

    def use(code):
        monkeypatch.setattr(pool, "_idle", [])
        monkeypatch.setattr(pool, "_COMMAND", [sys.executable, "-c", code])

    yield use
    pool._dismiss()


def waiting_worker():
    self_check()
    (worker,) = pool._idle
    return worker


def test_a_pathological_answer_is_counted_as_a_time_out_even_from_a_thread(monkeypatch):
    monkeypatch.setattr(pool, "CPU_SECONDS", 1.0)
    with ThreadPoolExecutor(1) as thread:
        verdicts = thread.submit(grade, ["1", "2"], [r"\boxed{9^{9^{9^{9}}}}", r"\boxed{\sqrt{4}}"]).result()
    assert verdicts == [(False, True), (True, False)]


def test_time_in_which_a_worker_gets_no_cpu_does_not_count(monkeypatch, workers_run):
    monkeypatch.setattr(pool, "CPU_SECONDS", 0.5)
    code = "import time; from ctrlcot.grading import worker as w; w.Comparison = lambda _: lambda *_: not time.sleep(1)"
    workers_run(f"{code}; w.serve()")
    assert grade(*ALGEBRA) == [(True, False)]


def test_a_comparison_whose_worker_is_killed_is_tried_again():
    worker = waiting_worker()
    worker.send_signal(signal.SIGSTOP)
    threading.Timer(0.1, worker.kill).start()
    assert grade(*ALGEBRA) == [(True, False)]
    assert worker.returncode == -signal.SIGKILL


@pytest.mark.parametrize("before", ["pass", "print('true', flush=True); input()"])
def test_workers_that_keep_being_killed_are_an_error_and_no_verdict(workers_run, before):
    workers_run(f"import os; {before}; os.kill(os.getpid(), 9)")
    with pytest.raises(UserError, match="died 3 times in a row, last with status -9"):
        grade(*ALGEBRA)


def test_an_answer_that_crashes_every_sound_worker_is_wrong_and_counted(workers_run):
    no_core = "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    workers_run(f"import os, resource; {no_core}; print('true', flush=True); input(); os.kill(os.getpid(), 11)")
    assert grade(*ALGEBRA) == [(False, True)]


def test_a_broken_latex_parser_stops_the_grader(workers_run):
    workers_run("from ctrlcot.grading import symbolic, worker; symbolic._parse = print; worker.serve()")
    with pytest.raises(UserError, match="self-check"):
        grade(*ALGEBRA)


def test_one_worker_serves_call_after_call_and_ends_when_its_caller_does():
    worker = waiting_worker()
    assert grade(*ALGEBRA) == [(True, False)] and pool._idle == [worker]
    pool._idle.clear()
    worker.communicate()
    assert worker.returncode == 0


def test_a_script_with_threads_and_no_main_guard_runs_once_and_is_never_forked(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, threading\n"
        "from ctrlcot.grading.grader import grade\n"
        "os.register_at_fork(before=lambda: print('forked'))\n"
        "threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        f"print(grade(*{ALGEBRA})[0].correct)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, "-W", "error", script], capture_output=True, text=True, env=environment)
    assert (result.stdout, result.stderr) == ("True\n", "")
