"""Calls to an OpenAI-compatible server: a few at a time, retried, and never showing the key."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, TypeVar

from ctrlcot.console import UserError, first_line

T = TypeVar("T")
R = TypeVar("R")

# The client retries lost connections, time-outs, 408, 409, 429 and 5xx, with back-off and Retry-After.
RETRIES = 8
TIMEOUT_SECONDS = 600.0


class Api:
    def __init__(self, base_url: str | None, key_variable: str, concurrency: int) -> None:
        import openai

        self.key_variable, self.concurrency = key_variable, concurrency
        self.key = os.environ.get(key_variable, "").strip()
        self.client = openai.OpenAI(
            # Named in full, or the client would take OPENAI_BASE_URL, which no cache key holds.
            base_url=base_url or "https://api.openai.com/v1",
            api_key=self.key or "none", max_retries=RETRIES, timeout=TIMEOUT_SECONDS,
        )  # fmt: skip

    def map(self, call: Callable[[Any, T], R], items: Sequence[T]) -> Iterator[tuple[int, R]]:
        """Yield (index, result) as calls finish. After a failure, calls in flight still yield theirs."""
        waiting = enumerate(items)
        running: dict[Future[R], int] = {}
        failure: BaseException | None = None
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            while True:
                for index, item in islice(waiting, 0 if failure else self.concurrency - len(running)):
                    running[pool.submit(call, self.client, item)] = index
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    index = running.pop(future)
                    if future.exception():
                        failure = failure or future.exception()
                    else:
                        yield index, future.result()
        finally:
            pool.shutdown(wait=False)
        if failure:
            raise self._explain(failure) from None

    def _explain(self, error: BaseException) -> BaseException:
        import openai

        if not isinstance(error, openai.APIError):
            return error
        server = f"the server at {self.client.base_url.host}"
        if isinstance(error, openai.AuthenticationError):
            return UserError(f"{server} refused the key; set {self.key_variable} to a valid one")
        # Servers quote the request back in their errors.
        detail = first_line(Exception(str(error).replace(self.key, "[key]") if self.key else error))
        return UserError(f"{server} failed ({detail}); put that right and run again")
