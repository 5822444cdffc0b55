import json
import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from ctrlcot.model.chat import Chat
from ctrlcot.model.models import Model
from ctrlcot.store.cache import Cache
from ctrlcot.store.files import atomic
from tests import tiny

ROOT = Path(__file__).parent.parent
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STOCK_BASE = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
os.environ.pop("CTRLCOT_CACHE_DIR", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # Exact equality is promised in float32 on a CPU. Only the tests of vLLM and of the GPU use one that is there.
    if config.option.markexpr not in ("vllm", "gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_modifyitems(items):
    """One worker builds the pipeline's projects while the other runs what does not need them."""
    items.sort(key=lambda item: (not item.get_closest_marker("xdist_group"), item.path.parent.name == "pipeline"))


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().split("\n") if line]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Build a folder once for all workers."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "once"

    def built(name, build):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name).exists():
                with atomic(shared / name) as draft:
                    draft.mkdir()
                    build(draft)
        return shared / name

    return built


@pytest.fixture(scope="session")
def backbone(once):
    """A random model of the given family, with its weights stored in the given dtype."""

    def built(family, dtype="float32"):
        return Chat(Model(str(once(f"{family}-{dtype}", lambda folder: tiny.build_backbone(folder, family, dtype)))))

    return built


@pytest.fixture(scope="session")
def taught(once):
    def build(folder):
        tiny.build_backbone(folder, "qwen2")
        tiny.teach(folder)

    return once("taught", build)


@pytest.fixture(scope="session")
def tiny_pruner(once):
    return Model(str(once("pruner", tiny.build_pruner)))


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("CTRLCOT_DATA_DIR", ROOT.parent / "shared/data"))
    if not (folder / "traces").exists():
        pytest.skip("the real data sets and traces are not here; point CTRLCOT_DATA_DIR at them")
    return folder.resolve()
