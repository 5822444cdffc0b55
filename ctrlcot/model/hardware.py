"""What this machine has, found without importing PyTorch."""

import ctypes
import os
import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from ctrlcot.console import UserError

GB = 2**30
CPU_INFO = Path("/proc/cpuinfo")


class Gpu(NamedTuple):
    index_name: str  # as CUDA_VISIBLE_DEVICES takes it; vLLM 0.7 cannot read a UUID there
    uuid: str
    name: str
    memory: int
    capability: float
    driver: str


@cache
def _installed() -> dict[str, Gpu]:
    if not shutil.which("nvidia-smi"):
        return {}
    query = "--query-gpu=index,uuid,name,memory.total,compute_cap,driver_version"
    listing = subprocess.run(["nvidia-smi", query, "--format=csv,noheader,nounits"], capture_output=True, text=True)
    if listing.returncode:
        cause = " ".join((listing.stdout + listing.stderr).split())[:200]
        raise UserError(f"nvidia-smi failed ({cause}); put the driver right, or set CUDA_VISIBLE_DEVICES= for the CPU")
    rows = [line.split(", ") for line in listing.stdout.splitlines()]
    # A GPU that shares the host's memory reports "[N/A]".
    return {
        index: Gpu(index, uuid, name, int(mib) * 2**20 if mib.isdigit() else host_memory(), float(capability), driver)
        for index, uuid, name, mib, capability, driver in rows
    }


def gpus() -> list[Gpu]:
    """The NVIDIA GPUs that CUDA_VISIBLE_DEVICES lets this process use."""
    installed = _installed() if os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") else {}
    found = []
    for name in os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(installed)).replace(" ", "").split(","):
        if name in installed:
            found.append(installed[name])
        elif name.startswith("MIG-") and installed:
            found.append(next(iter(installed.values()))._replace(index_name=name, uuid=name))
        elif name:
            found += [gpu for gpu in installed.values() if gpu.uuid.startswith(name)][:1]
    return found


def device() -> str:
    return "cuda" if gpus() else "cpu"


def _cpu_has_bfloat16() -> bool:
    """Zen 4, Cooper Lake and later ones. Other processors only imitate it, more slowly than they do float32."""
    return CPU_INFO.exists() and "avx512_bf16" in CPU_INFO.read_text(encoding="utf-8").split()


def resolve_dtype(dtype: str) -> str:
    """`auto` is Table 5's bfloat16 on a device that has it (for a GPU, Ampere or later), and float32 elsewhere."""
    if dtype != "auto":
        return dtype
    native = gpus()[0].capability >= 8 if gpus() else _cpu_has_bfloat16()
    return "bfloat16" if native else "float32"


def host_memory() -> int:
    return psutil.virtual_memory().total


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


def use_loopback() -> None:
    """Make PyTorch's process groups talk over the loopback interface alone."""
    name = "lo0" if platform.system() == "Darwin" else "lo"
    os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
    os.environ.setdefault("NCCL_SOCKET_IFNAME", name)
