"""Where a stage runs: on the launcher's node, and on GPUs that no other stage is using."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from ctrlcot.console import UserError
from ctrlcot.model import hardware
from ctrlcot.store.cache import cache_root

_LAUNCHED = "CTRLCOT_LAUNCHED"


class DeviceNeeded(BaseException):
    """The stage has met work that the cache does not hold. It is no `Exception`, so that no method catches it."""


def relaunched() -> bool:
    return _LAUNCHED in os.environ


def relaunch(launcher: str) -> None:
    """Start the stage again, under the launcher if there is one. It then takes its GPUs before CUDA is loaded."""
    command = [*shlex.split(launcher), "env", f"{_LAUNCHED}=1", "stages/harness/run", *sys.argv[1:]]
    try:
        os.execvp(command[0], command)
    except FileNotFoundError:
        raise UserError(f"the launcher `{command[0]}` is not installed; change resources.launcher") from None


def refuse_copies(launcher: str) -> None:
    """Inside an allocation, srun starts a copy for each of its tasks, and all would write the same output."""
    copies = os.environ.get("SLURM_STEP_NUM_TASKS", "1")
    if launcher and relaunched() and copies != "1":
        raise UserError(f"the launcher started {copies} copies of the stage; add --ntasks=1 to resources.launcher")


@contextmanager
def hold_gpus(count: int) -> Iterator[None]:
    """Wait for `count` free GPUs and hide the rest. The locks end with the process, however it ends."""
    gpus = hardware.gpus() if count else []
    if not gpus:
        yield
        return
    if count > len(gpus):
        raise UserError(
            f"resources.gpus_per_stage is {count}, but {len(gpus)} GPUs are visible; "
            "lower it, or ask for more in resources.launcher"
        )
    while True:
        with ExitStack() as locks:
            held: list[str] = []
            for gpu in gpus:
                if len(held) < count:
                    with suppress(Timeout):
                        locks.enter_context(FileLock(cache_root() / "locks" / gpu.uuid.replace("/", "-"), timeout=0))
                        held.append(gpu.index_name)
            if len(held) == count:
                os.environ |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(held)}
                yield
                return
        time.sleep(1)
