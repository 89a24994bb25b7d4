"""Asking the disk about folders that every call needs to know of, when one of them may never answer.

Each call is judged against all the roots and panes. So that one on a stalled network mount holds up only
the calls that use it, each question has a thread of its own, and is waited for only briefly.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")

_PATIENCE_S = 0.5
_FIRST_PATIENCE_S = 5.0  # with no earlier answer to go by
_ANSWERS_KEPT = 4096

_Question = tuple[Callable[[str], object], str]


class _Asking(NamedTuple):
    answer: Future[Any]
    give_up_at: float


class Lookups:
    """Answers from the disk, or its last answer while it is silent. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asking: dict[_Question, _Asking] = {}
        self._last: dict[_Question, object] = {}

    def ask(self, look: Callable[[str], T], folder: str, *, otherwise: T) -> T:
        """Return `look(folder)`. If that is late, return what it last gave, or else `otherwise`."""
        question = look, folder
        with self._lock:
            asking = self._asking.get(question) or self._begin(question)
        try:
            return cast(T, asking.answer.result(asking.give_up_at - time.monotonic()))
        except TimeoutError:
            with self._lock:
                return cast(T, self._last.get(question, otherwise))

    def _begin(self, question: _Question) -> _Asking:
        now, answer = time.monotonic(), Future[Any]()
        patience = _PATIENCE_S if question in self._last else _FIRST_PATIENCE_S
        if any(other.give_up_at < now for other in self._asking.values()):
            patience /= 10  # it may well be on the same mount
        threading.Thread(target=self._look, args=(question, answer), name="lookup", daemon=True).start()
        self._asking[question] = _Asking(answer, now + patience)
        return self._asking[question]

    def _look(self, question: _Question, answer: Future[Any]) -> None:
        look, folder = question
        try:
            found = look(folder)
        except Exception as error:
            with self._lock:
                del self._asking[question]
            answer.set_exception(error)
            return
        with self._lock:
            del self._asking[question]
            self._last.pop(question, None)
            self._last[question] = found
            if len(self._last) > _ANSWERS_KEPT:
                del self._last[next(iter(self._last))]
        answer.set_result(found)
