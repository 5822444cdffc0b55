"""What users read on standard error: progress, status, and errors in one line."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm

# Its own lock is a named semaphore, which Python reports as leaked when a stage starts again on a GPU.
tqdm.set_lock(threading.RLock())


class UserError(Exception):
    """A fault in the user's input or machine. The message is one line: the cause, then the remedy."""


class NoSamples(UserError):
    """A filter left a method nothing to learn from. Its row is missing, and the rest of the work goes on."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside a `UserError`."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Exit with one line, and no traceback, on faults that are not the program's."""
    try:
        yield
    except UserError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept; run the same command to carry on.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        # safetensors and PyTorch report these in their own error types.
        if "No space left on device" in str(error) or "Disk quota exceeded" in str(error):
            _fail("the disk is full; free some space (see `ctrlcot cache`) and run again to carry on")
        if type(error).__name__ == "OutOfMemoryError":
            _fail("the GPU ran out of memory; lower resources.memory_gb, or use a smaller backbone")
        if isinstance(error, OSError) and error.filename:
            _fail(f"{error.filename}: {error.strerror}")
        raise


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(description: str, total: int, unit: str, done: int = 0) -> tqdm:
    """A bar with the time left. In a log file it prints twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=description, total=total, initial=done, unit=unit, smoothing=0,
        mininterval=interval, maxinterval=interval, disable=total == done,
    )  # fmt: skip


def report_filter(name: str, kept: int, total: int, remedy: str) -> None:
    """Say what a filter kept, and stop the method if that is nothing."""
    if not kept:
        raise NoSamples(f"{name} kept 0 of {total}: {remedy}")
    say(f"{name} kept {kept} of {total}")
