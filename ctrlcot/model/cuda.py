"""Whether PyTorch can use the GPU that this machine has."""

import re
from importlib.util import find_spec

import torch

from ctrlcot.console import UserError
from ctrlcot.model import hardware


def usable_device() -> torch.device:
    """Where models run. A GPU that PyTorch cannot use stops the run, which would otherwise crawl on the CPU."""
    if not (gpus := hardware.gpus()):
        return torch.device("cpu")
    if obstacle := _lacking_kernels(gpus[0]) if torch.cuda.is_available() else _obstacle(gpus[0].driver):
        raise UserError(f"{obstacle}. To run on the CPU instead, set CUDA_VISIBLE_DEVICES to nothing")
    return torch.device("cuda", torch.cuda.current_device())


def _lacking_kernels(gpu: hardware.Gpu) -> str | None:
    """A kernel runs on its own generation of cards from its version on, or on any later one if it is shipped as PTX."""
    built = [(kind, int(version) / 10) for kind, version in re.findall(r"(\w+)_(\d+)", str(torch.cuda.get_arch_list()))]
    if any(
        least <= gpu.capability and (kind == "compute" or int(least) == int(gpu.capability)) for kind, least in built
    ):
        return None
    remedy = "use the paper's older stack, with `make setup STACK=paper`"
    if all(least < gpu.capability for _, least in built):
        remedy = "use the newest stack and not the image, with `make setup STACK=newest`"
    return f"PyTorch {torch.__version__} has no kernels for the {gpu.name}; {remedy}"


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
    """Triton serves Ampere and later."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0) or not find_spec("triton"):
        return False
    return hardware.can_compile()
