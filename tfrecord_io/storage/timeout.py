"""A time limit on the first request to a store, whose client would go on trying for minutes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

#: Seconds that a store has for its first answer. The search for credentials may take thirty.
PATIENCE = 40


def answered(ask: Callable[[], T]) -> T:
    """What `ask` returns or raises; or, after PATIENCE, TimeoutError("no answer in N seconds")."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    # Not an executor's thread, which the process would wait for as it exits.
    threading.Thread(target=work, daemon=True).start()
    try:
        return answer.result(PATIENCE)
    except TimeoutError:
        raise TimeoutError(f"no answer in {PATIENCE} seconds") from None
