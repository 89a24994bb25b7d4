"""The Durable Object's SQLite database, and R2."""

from collections.abc import Callable
from typing import Any, TypeVar

from pyodide.ffi import jsnull, to_js

from hosting.convert import plain_from_js

T = TypeVar("T")


class DurableSql:
    """The edge's storage, in the Durable Object's database."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage
        self._exec = storage.sql.exec

    def execute(self, query: str, *params: str | float | None) -> list[dict[str, Any]]:
        # True would be stored as the text 'true'.
        bound = [int(param) if isinstance(param, bool) else param for param in params]
        rows: list[dict[str, Any]] = plain_from_js(self._exec(query, *bound).toArray())
        return rows

    def transaction(self, work: Callable[[], T]) -> T:
        # The outcome stays on this side: JavaScript would hand back a proxy that is already destroyed.
        results: list[T] = []
        failures: list[Exception] = []

        def run() -> None:
            try:
                results.append(work())
            except Exception as error:
                failures.append(error)
                raise

        try:
            self._storage.transactionSync(run)
        except Exception:
            if failures:
                raise failures.pop() from None
            raise
        return results[0]


class BucketBlobs:
    """The artifacts' storage, in an R2 bucket."""

    def __init__(self, bucket: Any) -> None:
        self._bucket = bucket

    async def put(self, key: str, data: bytes) -> None:
        await self._bucket.put(key, to_js(data))

    async def get(self, key: str) -> bytes | None:
        found = await self._bucket.get(key)
        # Not `if found`: Pyodide takes anything whose `size` is 0 for false.
        return None if found is jsnull else (await found.arrayBuffer()).to_bytes()

    async def delete(self, key: str) -> None:
        await self._bucket.delete(key)
