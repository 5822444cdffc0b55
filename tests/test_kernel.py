"""What can be checked of the GPU's attention with no GPU. test_gpu.py runs it on one."""

import os
import subprocess
import sys
from itertools import product

import pytest
import torch

from ctrlcot.engines.bags import Bags
from ctrlcot.engines.pages import PAGE, Pages
from ctrlcot.model.attention import Layout, Rule
from tests.conftest import ROOT

triton = pytest.importorskip("triton")


def compare():
    from ctrlcot.engines.kernel import attend

    torch.manual_seed(0)
    pages = Pages(Layout(2, 2, 24, 0), torch.float32, torch.device("cpu"), 9, 2**30)
    pages.keys.normal_(), pages.values.normal_()
    apart, common = [[70, 3, 4, 5], [PAGE, 1, 2, 0], [0, 3, 0, 0]], [[70, 3, 4, 5], [PAGE, 3, 2, 0], [90, 3, 4, 1]]
    query, rules = torch.randn(3, 6, 24), [Rule(0.2, None, None, 0), Rule(0.2, None, 1.5, 0), Rule(0.2, 20, 1.5, 0)]
    for state, rule in product(map(torch.tensor, (apart, common)), rules):
        table, positions = state[:, 1:], state[:, 0].contiguous()
        wanted = Bags(pages, table, positions)(1, query, rule)
        torch.testing.assert_close(attend(pages, table, positions, 1, query, rule), wanted)


def test_in_tritons_interpreter_the_kernel_gives_what_the_cpus_attention_does():
    command = [sys.executable, "-c", "from tests.test_kernel import compare; compare()"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.parametrize(("dtype", "channels"), [("bf16", 128), ("fp32", 64)])
def test_the_kernel_compiles_within_the_shared_memory_of_a_4090(dtype, channels, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from ctrlcot.engines.kernel import _attend

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = [*[f"*{dtype}"] * 3, "*i64", "*i64", f"*{dtype}", "i32", "i32", "fp32"]
    fixed = dict(zip(_attend.arg_names[len(types) :], [50.0, 7, channels, PAGE, 16, channels], strict=True))
    source = triton.compiler.ASTSource(_attend, dict(zip(_attend.arg_names, types, strict=False)), fixed)
    compiled = triton.compile(source, GPUTarget("cuda", 89, 32), {"num_stages": 2})
    assert 0 < compiled.metadata.shared < 99 * 1024
