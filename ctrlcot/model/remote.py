"""Calls to an OpenAI-compatible server: a few at a time, retried, and never showing the key."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import urlsplit

from ctrlcot.console import UserError, first_line

T = TypeVar("T")
R = TypeVar("R")

# The client retries lost connections, time-outs, 408, 409, 429 and 5xx, with back-off and Retry-After.
RETRIES = 8
TIMEOUT_SECONDS = 600.0
# Those retries can end within the minute that a rate limit counts. A call then waits and starts again, for this long.
PAUSE_SECONDS, PATIENCE_SECONDS = 10.0, 1800.0
OPENAI, OPENAIS_KEY = "https://api.openai.com/v1", "OPENAI_API_KEY"
_REFUSALS = (400, 404, 405, 422, 501)
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")


def at_openai(base_url: str | None) -> bool:
    address = urlsplit(base_url or OPENAI)
    return address.scheme == "https" and f".{address.hostname}".endswith(".api.openai.com")


class Api:
    def __init__(self, base_url: str | None, key_variable: str, concurrency: int) -> None:
        import openai

        self.key_variable, self.concurrency = key_variable, concurrency
        self._withheld = key_variable == OPENAIS_KEY and not at_openai(base_url)
        self.key = "" if self._withheld else os.environ.get(key_variable, "").strip()
        self.client = openai.OpenAI(
            # Named in full, or the client would take OPENAI_BASE_URL, which no cache key holds.
            base_url=base_url or OPENAI,
            api_key=self.key or "none", max_retries=RETRIES, timeout=TIMEOUT_SECONDS,
        )  # fmt: skip
        if not at_openai(base_url):
            # The client takes more headers from OPENAI_* variables: the account's ids, and perhaps other keys.
            found = [name for name in self.client.default_headers if name.lower() not in _PLAIN_HEADERS]
            headers: dict[str, Any] = dict.fromkeys(found, openai.omit)
            headers["Authorization"] = f"Bearer {self.client.api_key}"
            self.client = self.client.with_options(set_default_headers=headers)

    def map(self, call: Callable[[Any, T], R], items: Sequence[T], if_refused: str = "") -> Iterator[tuple[int, R]]:
        """Yield (index, result) as calls finish. After a failure, calls in flight still yield theirs.

        `if_refused` is the remedy for a server that does not know the path or the form of the request.
        """
        waiting = enumerate(items)
        running: dict[Future[R], int] = {}
        failure: BaseException | None = None
        self._over = threading.Event()
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            while True:
                for index, item in islice(waiting, 0 if failure else self.concurrency - len(running)):
                    running[pool.submit(self._patiently, call, item)] = index
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    index = running.pop(future)
                    if future.exception():
                        failure = failure or future.exception()
                    else:
                        yield index, future.result()
        finally:
            self._over.set()
            pool.shutdown(wait=False)
        if failure:
            raise self._explain(failure, if_refused) from None

    def _patiently(self, call: Callable[[Any, T], R], item: T) -> R:
        import openai

        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return call(self.client, item)
            except openai.RateLimitError as error:
                if error.code == "insufficient_quota" or self._over.wait(PAUSE_SECONDS) or time.monotonic() > deadline:
                    raise

    def _explain(self, error: BaseException, if_refused: str) -> BaseException:
        import openai

        if not isinstance(error, openai.APIError):
            return error
        server = f"the server at {self.client.base_url.host}"
        if isinstance(error, openai.AuthenticationError):
            if self._withheld:
                return UserError(
                    f"{server} needs a key, and {OPENAIS_KEY} goes only to OpenAI; name another key_variable"
                )
            return UserError(f"{server} refused the key; set {self.key_variable} to a valid one")
        # Servers quote the request back in their errors.
        detail = first_line(Exception(str(error).replace(self.key, "[key]") if self.key else error))
        other = f", or {if_refused}" if if_refused and getattr(error, "status_code", 0) in _REFUSALS else ""
        return UserError(f"{server} failed ({detail}); put that right and run again{other}")
