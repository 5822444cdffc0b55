"""An engine in a process of its own, which gives all its memory back when it is closed."""

import atexit
import multiprocessing
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

from ctrlcot.console import UserError
from ctrlcot.engines.base import Completion, Engine, Request


def _serve(engine: Engine, pipe: Connection) -> None:
    """It ends when the other end closes, as that does however the caller ends."""
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            requests = pipe.recv()
            try:
                for result in engine.generate(requests):
                    pipe.send(result)
            except UserError as error:
                pipe.send(error)


class Apart:
    def __init__(self, engine: Engine) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(engine, theirs))
        self._process.start()
        theirs.close()
        atexit.register(self.close)

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Completion]]:
        try:
            self._pipe.send(requests)
            for _ in requests:
                if isinstance(result := self._pipe.recv(), UserError):
                    raise result
                yield result
        except (EOFError, ConnectionError):
            raise UserError("the engine's process ended, as shown above; finished work is kept") from None

    def close(self) -> None:
        self._pipe.close()
        self._process.join()
