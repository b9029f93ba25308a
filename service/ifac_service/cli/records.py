"""Commands that work on the decision log: outcomes, export, erase, purge, backup and migrate."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ifac.cli.terminal import Data, note
from ifac.core.errors import IfacError
from ifac_service.cli.options import (
    DatabaseUrl,
    End,
    Product,
    Start,
    opened_database,
    opened_store,
    period_of,
)

#: The exit status of an `erase` that has left something.
INCOMPLETE = 3
_STILL_READ = (
    "The deleted rows' bytes remain in the SQLite files, because another program is reading them. "
    "A running server overwrites them once that ends; or run this command again then."
)


def outcomes(
    data: Data,
    database: DatabaseUrl = None,
    product: Product = None,
    dates: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="How to read a date such as 03/04/2026.")
    ] = None,
    job: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this job's decisions.")
    ] = None,
) -> None:
    """Load true labels from a file with `outcome`, and `decision_id`, your own id or `subject`."""
    from ifac.cli.score_summary import SOME_ROWS_FAILED
    from ifac_service.cli.outcome_files import load_outcomes

    recorded = failed = 0
    with opened_store(database, product) as store:
        for count, errors in load_outcomes(store, data, dates, job):
            recorded, failed = recorded + count, failed + len(errors)
            for error in errors:
                note(error)
    print(f"Outcomes recorded: {recorded:,}. Rejected: {failed:,}.")
    if failed:
        raise typer.Exit(SOME_ROWS_FAILED)


def export(
    out: Annotated[Path, typer.Option(help="A .csv, .parquet or .jsonl file to write.")],
    start: Start = None,
    end: End = None,
    subject: Annotated[str | None, typer.Option(help="Only this subject's decisions.")] = None,
    database: DatabaseUrl = None,
    product: Product = None,
) -> None:
    """Export logged decisions with their features, verdicts and outcomes."""
    from ifac.data.writing import format_of, write_tables
    from ifac_service.store import events, history

    period = period_of(start, end)
    flat = format_of(out) != "jsonl"
    subject = subject and subject.strip()
    with opened_store(database, product) as store:
        own = [] if subject is None else history.timestamps_of(store, subject, *period)
        whose = "Everyone's decisions" if subject is None else "One subject's decisions"
        detail = f"{whose}, from {start or 'the first'} to {end or 'the latest'}"
        events.record(store, "export", _operator(), detail, own)
        write_tables(history.export(store, *period, subject, flat), out)
    note(f"Wrote {out}. It holds personal data.")


def erase(subject: str, database: DatabaseUrl = None, product: Product = None) -> None:
    """Delete a subject's decisions, verdicts, notes and pending job rows."""
    from ifac_service.store import events, retention

    with opened_store(database, product) as store:
        erased = retention.erase(store, subject.strip())
        result = f"Decisions erased: {erased.decisions:,}. Job rows erased: {erased.job_rows:,}."
        events.record(store, "erase", _operator(), result)
    print(result)
    note("If a model was fitted on this person's record, fit it again without that record.")
    if not store.sqlite:
        note(
            "No query can reach these rows now. Their bytes remain in PostgreSQL's own files until "
            "it reuses the space or you run VACUUM FULL, and in its write-ahead log and archives."
        )
    if not erased.scrubbed:
        note(_STILL_READ)
    if erased.upload_running:
        note("A file is being uploaded, and may hold this person. Erase again once it is stored.")
    if erased.upload_running or not erased.scrubbed:
        raise typer.Exit(INCOMPLETE)


def purge(
    older_than: Annotated[float, typer.Option(min=0, max=36500, metavar="DAYS")],
    source: Annotated[Literal["online", "job"] | None, typer.Option()] = None,
    database: DatabaseUrl = None,
    product: Product = None,
) -> None:
    """Delete decisions by age, and the models that none needs. The hourly counts stay."""
    from ifac_service.domain.clock import days_ago
    from ifac_service.store import events, retention

    with opened_store(database, product) as store:
        purged = retention.purge(store, days_ago(older_than), source)
        events.record(store, "purge", _operator(), purged.in_words(older_than))
    print(f"Decisions purged: {purged.decisions:,}.")
    if purged.models:
        print(f"Models dropped, with their training records: {', '.join(purged.models)}.")
    if not purged.scrubbed:
        note(_STILL_READ)


def backup(
    file: Annotated[Path | None, typer.Argument(help="The file to write.")] = None,
    out: Annotated[Path | None, typer.Option(help="The same, as other commands name it.")] = None,
    database: DatabaseUrl = None,
) -> None:
    """Copy the database into one file, while the service runs."""
    from ifac.data.writing import replacing

    if (out := out or file) is None:
        raise typer.BadParameter("name the file to write")
    with opened_database(database, migrate=False) as store:
        own = [Path(f"{store.url.database}{ending}").resolve() for ending in ("", "-wal", "-shm")]
        if store.sqlite and out.resolve() in own:
            raise IfacError(f"{out} is the database itself; choose another file")
        with replacing(out) as new:
            store.back_up(Path(new.name))
    note(f"Wrote {out}. It holds personal data.")


def migrate(database: DatabaseUrl = None) -> None:
    """Create or update the database's tables, as a server also does when it starts."""
    with opened_database(database, create=True):
        print("The database is up to date.")


def _operator() -> str:
    """A command has no key, so it goes on record under the system's user."""
    import psutil

    return f"{psutil.Process().username()} (command)"
