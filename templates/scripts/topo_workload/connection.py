"""Makes a client's calls on a thread of their own, so that one that hangs can be left behind."""

from __future__ import annotations

import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from .client import Client


class Connection:
    """It has the client's methods, each of which raises TimeoutError if it takes too long."""

    def __init__(self, client: Client, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._loop: Any = None
        threading.Thread(target=self._serve, daemon=True).start()

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, getattr(self._client, name))

    def is_refusal(self, error: Exception) -> bool:
        return not isinstance(error, CallTimeoutError) and self._client.is_refusal(error)

    def abandon(self) -> None:
        """The client is closed once its last call has returned."""
        self._calls.put(None)

    def _call(self, method: Callable[..., Any], *arguments: object) -> Any:
        outcome: Future[Any] = Future()
        self._calls.put((partial(method, *arguments), outcome))
        if not wait([outcome], self._timeout).done:
            raise CallTimeoutError(f"no answer within {self._timeout:g} s")
        return outcome.result()

    def _serve(self) -> None:
        for call, outcome in iter(self._calls.get, None):
            try:
                outcome.set_result(self._complete(call()))
            except BaseException as error:
                outcome.set_exception(error)
        # It may be broken, or only half open.
        with suppress(Exception):
            self._complete(self._client.close())
        if self._loop:
            self._loop.close()

    def _complete(self, result: object) -> object:
        if not isinstance(result, Coroutine):
            return result
        # Importing it takes longer than all the rest of this package.
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(result)


class CallTimeoutError(TimeoutError):
    pass
