"""Whether PyTorch can use the GPU that this machine has."""

import os
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch

from ctrlcot.console import UserError
from ctrlcot.model import hardware


def usable_device() -> torch.device:
    """Where models run. A GPU that PyTorch cannot use stops the run, which would otherwise crawl on the CPU."""
    if not (gpus := hardware.gpus()):
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    raise UserError(f"{_obstacle(gpus[0].driver)}. To run on the CPU instead, set CUDA_VISIBLE_DEVICES to nothing")


# The oldest driver for each major release of CUDA, from the CUDA Toolkit's release notes.
_LEAST_DRIVER = {"12": 525, "13": 580}


def _obstacle(driver: str) -> str:
    name, cuda = f"PyTorch {torch.__version__}", torch.version.cuda
    if not cuda:
        return f"{name} was built without CUDA, so it cannot use the GPU; run `make setup`, or install a CUDA build"
    least = _LEAST_DRIVER.get(cuda.partition(".")[0], 0)
    if int(driver.partition(".")[0]) < least:
        return (
            f"{name} is built for CUDA {cuda}, which needs NVIDIA's driver {least} or later, and this machine has "
            f"{driver}; update the driver, or use the paper's CUDA 12.4 stack with `make setup STACK=paper`"
        )
    return f"{name} cannot use the GPU with driver {driver}; see why with `python -c 'import torch; torch.cuda.init()'`"


def has_triton(device: torch.device) -> bool:
    """Triton serves Ampere and later, and builds its launchers with a C compiler and Python's headers."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0) or not find_spec("triton"):
        return False
    compiler = any(shutil.which(name) for name in (os.environ.get("CC", "gcc"), "clang"))
    return compiler and Path(sysconfig.get_path("include"), "Python.h").exists()
