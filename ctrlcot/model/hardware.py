"""What this machine has, found without importing PyTorch."""

import ctypes
import gc
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from ctrlcot.console import UserError

GB = 2**30
CPU_INFO = Path("/proc/cpuinfo")
OWN_CGROUP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Their activations pass float16's range. vLLM refuses that type for the same ones.
_NOT_IN_FLOAT16 = ("gemma2", "gemma3", "shieldgemma2", "glm4")


class Gpu(NamedTuple):
    index_name: str  # as CUDA_VISIBLE_DEVICES takes it; vLLM 0.7 cannot read a UUID there
    uuid: str
    name: str
    memory: int
    capability: float
    driver: str


def _nvidia_smi(*options: str) -> str:
    listing = subprocess.run(["nvidia-smi", *options], capture_output=True, text=True)
    if listing.returncode:
        cause = " ".join((listing.stdout + listing.stderr).split())[:200]
        raise UserError(f"nvidia-smi failed ({cause}); put the driver right, or set CUDA_VISIBLE_DEVICES= for the CPU")
    return listing.stdout


@cache
def _installed() -> dict[Gpu, list[Gpu]]:
    """Each card, with the devices that it offers: itself, or the slices that MIG has cut it into."""
    if not shutil.which("nvidia-smi"):
        return {}
    query = "--query-gpu=index,uuid,name,memory.total,compute_cap,driver_version"
    rows = [line.split(", ") for line in _nvidia_smi(query, "--format=csv,noheader,nounits").splitlines()]
    listed, cards = dict(re.findall(r"^GPU (\d+):.*((?:\n .*)*)", _nvidia_smi("-L"), re.MULTILINE)), {}
    for index, uuid, name, mib, capability, driver in rows:
        # A GPU that shares the host's memory reports "[N/A]".
        card = Gpu(index, uuid, name, int(mib) * 2**20 if mib.isdigit() else host_memory(), float(capability), driver)
        slices = re.findall(r"MIG \S*?(\d+)gb.*\(UUID: (.+)\)", listed.get(index, ""))
        cards[card] = [card._replace(index_name=own, uuid=own, memory=int(gb) * 10**9) for gb, own in slices] or [card]
    return cards


def gpus() -> list[Gpu]:
    """The NVIDIA GPUs that CUDA_VISIBLE_DEVICES lets this process use. It may give just the start of a UUID."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = {} if visible in ("", "-1") else _installed()
    offered = [(card, gpu) for card, own in cards.items() for gpu in own]
    if visible is None:
        return [gpu for _, gpu in offered]
    found = []
    for name in filter(None, visible.replace(" ", "").split(",")):
        found += [
            gpu for card, gpu in offered
            if name == card.index_name or card.uuid.startswith(name) or gpu.uuid.startswith(name)
        ][:1]  # fmt: skip
    return found


def device() -> str:
    return "cuda" if gpus() else "cpu"


def _cpu_has_bfloat16() -> bool:
    """Zen 4, Cooper Lake and later ones. Other processors only imitate it, more slowly than they do float32."""
    return CPU_INFO.exists() and "avx512_bf16" in CPU_INFO.read_text(encoding="utf-8").split()


def resolve_dtype(dtype: str, config: Mapping[str, Any]) -> str:
    """`auto` is Table 5's bfloat16 where the device has it. A GPU before Ampere gets float16, if the model bears it."""
    if dtype != "auto":
        return dtype
    if not (found := gpus()):
        return "bfloat16" if _cpu_has_bfloat16() else "float32"
    if found[0].capability >= 8:
        return "bfloat16"
    return "float32" if config.get("model_type", "").startswith(_NOT_IN_FLOAT16) else "float16"


def can_compile() -> bool:
    """Triton builds its launchers with $CC, or else gcc or clang, and with Python's headers."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return any(map(shutil.which, compilers)) and Path(sysconfig.get_path("include"), "Python.h").exists()


def host_memory() -> int:
    """The machine's, or less where a container or a Slurm job has a limit."""
    own = re.search(r"^0::/(.*)", OWN_CGROUP.read_text(encoding="utf-8") if OWN_CGROUP.exists() else "", re.MULTILINE)
    group = Path(own[1] if own else "")
    files = [CGROUPS / folder / "memory.max" for folder in [group, *group.parents]]
    limits = [file.read_text(encoding="utf-8").strip() for file in files if file.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit != "max")])


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe() -> str:
    host = f"{cores()} {platform.machine()} cores, {host_memory() / GB:.0f} GB"
    return ", ".join([host, *(gpu.name for gpu in gpus())])


def keep_freed_memory() -> None:
    """glibc gives large blocks back to the system, so each pass of a model would fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)


def free_unused() -> None:
    """A network refers to itself, so its memory comes back only when the collector runs."""
    gc.collect()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()


def keep_ranks_local() -> None:
    """Make PyTorch's process groups talk over the loopback interface alone, and in ways that the cards have.

    GeForce cards from the 4090 on have no peer-to-peer link, but drivers before 550.40.07 say so, and NCCL hangs.
    On a machine with two of them, accelerate refuses even one rank until that and InfiniBand are switched off.
    """
    name = "lo0" if platform.system() == "Darwin" else "lo"
    settings = {"GLOO_SOCKET_IFNAME": name, "NCCL_SOCKET_IFNAME": name, "NCCL_IB_DISABLE": "1"}
    if gpus() and any(re.search("GeForce|RTX 40", card.name) for card in _installed()):
        settings["NCCL_P2P_DISABLE"] = "1"
    os.environ |= settings | {key: os.environ[key] for key in settings if key in os.environ}
