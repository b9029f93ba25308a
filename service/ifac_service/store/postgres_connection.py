"""One connection to PostgreSQL: every wait has a deadline, and statements can share a round trip.

psycopg's own pipeline writes to the socket once for each statement, so this uses libpq's,
through psycopg's wrapper.
"""

import re
import time
from collections.abc import Generator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.waiting import Ready, Wait

#: SQL with `?` for its values, and those.
type Query = tuple[str, Sequence[object]]
_names = (b"ifac_%d" % number for number in count())


class PostgresConnection(psycopg.Connection[Any]):
    """Closes itself if the server is silent for too long, which TCP alone would never notice."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        #: In seconds.
        self.timeout = 3.0
        self._unsent: list[Query] = []
        self._ahead: tuple[Query, list[tuple[Any, ...]]] | None = None
        self._prepared_names: dict[str, bytes] = {}
        self._transformer = Transformer(self)

    def send(self, sql: str, values: Sequence[object] = ()) -> None:
        """Has SQL, with `?` for its values, go with the next statement. That raises its errors."""
        self._unsent.append((sql, values))

    def fetch(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """Runs what was sent, and then this. Returns its rows."""
        ahead, self._ahead = self._ahead, None
        if ahead and ahead[0] == (sql, values):
            return ahead[1]
        self.send(sql, values)
        self._transformer.set_pgresult(result := self._flush())
        return self._transformer.load_rows(0, result.ntuples, tuple)

    def begin_with(self, query: Query | None) -> None:
        """Runs what was sent, and any query whose rows the next `fetch` will ask for."""
        self._ahead = None
        if query:
            self._ahead = query, self.fetch(*query)
        else:
            self._flush()

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        """SQLAlchemy takes one for each statement, which must come after those that were sent."""
        if self._unsent:
            self._flush()
        return super().cursor(*arguments, **options)

    def rollback(self) -> None:
        """Unlike psycopg's, this keeps the prepared statements."""
        self._unsent.clear()
        if self.pgconn.transaction_status != TransactionStatus.IDLE:
            self.fetch("ROLLBACK")

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """psycopg's one place for waiting."""
        try:
            return super().wait(self._bounded(gen), *arguments, **options)
        except TimeoutError:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer within {self.timeout:g} s") from None

    def _bounded(self, operation: Any) -> Any:
        """psycopg resumes an operation with its socket's events, or with none after an interval."""
        heard = time.monotonic()
        try:
            awaited = next(operation)
            while True:
                if events := (yield awaited):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.timeout:
                    raise TimeoutError
                awaited = operation.send(events)
        except StopIteration as done:
            return done.value

    def _flush(self) -> PGresult:
        unsent, self._unsent = self._unsent, []
        dump, connection = self._transformer.dump_sequence, self.pgconn
        statements = [(sql, dump(row, [PyFormat.TEXT] * len(row))) for sql, row in unsent]
        prepared: dict[str, bytes] = {}
        connection.enter_pipeline_mode()
        for sql, values in statements:
            if self.prepare_threshold is None or not values:
                connection.send_query_params(_numbered(sql), values, result_format=Format.BINARY)
                continue
            if not (name := self._prepared_names.get(sql) or prepared.get(sql)):
                name = prepared[sql] = next(_names)
                connection.send_prepare(name, _numbered(sql))
            connection.send_query_prepared(name, values, result_format=Format.BINARY)
        connection.pipeline_sync()
        results: list[PGresult] = self.wait(self._results())
        connection.exit_pipeline_mode()
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
        self._prepared_names |= prepared
        return results[-2]

    def _results(self) -> Generator[Wait, Ready | int, list[PGresult]]:
        """Up to the pipeline's end."""
        connection, results = self.pgconn, []
        while connection.flush():
            if (yield Wait.RW) & Ready.R:
                connection.consume_input()
        while True:
            while connection.is_busy():
                if (yield Wait.R):
                    connection.consume_input()
            if result := connection.get_result():
                results.append(result)
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return results
            elif self.closed:
                raise psycopg.OperationalError("the connection is lost")


@lru_cache(1024)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
