"""Progress and status, on standard error."""

import sys

from tqdm import tqdm

from ctrlcot.core.errors import UserError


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
    """Say what a filter kept, and stop the run if that is nothing."""
    if not kept:
        raise UserError(f"{name} kept 0 of {total}: {remedy}")
    say(f"{name} kept {kept} of {total}")
