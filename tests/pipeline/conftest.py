import subprocess
import sys
import tempfile

import pytest

from tests.pipeline.project import AUDIT, Project, create


@pytest.fixture(scope="session", autouse=True)
def _warm():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, AUDIT / "warm.py", f"{folder}/socket"]
        environment = Project(AUDIT).environment
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as server:
            assert server.stdout.readline()
            Project.warm = command[-1]
            yield


@pytest.fixture(scope="session")
def _new(_warm, once, taught, tiny_pruner):
    return Project(once("new", lambda root: create(root, taught, tiny_pruner)))


@pytest.fixture(scope="session")
def table1(once, _new):
    """A project in which `make table1` has run. Tests must not change it."""

    def build(root):
        project = _new.copy(root)
        (project / ".cache/table1.log").write_text(project.run("make", "table1"))
        project.commit()

    return Project(once("table1", build))


@pytest.fixture(scope="session")
def everything(once, table1):
    """The same, after `make all`."""
    return Project(once("all", lambda root: table1.copy(root).run("make", "all")))


@pytest.fixture
def new(_new, tmp_path):
    return _new.copy(tmp_path / "project")


@pytest.fixture
def finished(table1, tmp_path):
    return table1.copy(tmp_path / "project")
