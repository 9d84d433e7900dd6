"""The store's own tables and locks. They stand beside Optuna's, and need no Optuna."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from tiler.errors import InvalidRequest, shown, unknown
from tiler.io.locks import file_lock
from tiler.request import Request
from tiler.store.location import Location, StoreName, locate

FORMAT_VERSION = 1
PATIENCE_S = 120  # for a lock that another worker holds
MAX_LABEL = 100

TABLES = sql.MetaData()
FORMAT = sql.Table("tiler_format", TABLES, sql.Column("version", sql.Integer, nullable=False))
STUDIES = sql.Table(
    "tiler_studies",
    TABLES,
    sql.Column("name", sql.String(64), primary_key=True),  # of the Optuna study
    sql.Column("request_key", sql.String(64), nullable=False, index=True),
    sql.Column("request", sql.JSON, nullable=False),
    sql.Column("kernel_version", sql.Integer, nullable=False),
    sql.Column("label", sql.Text, nullable=False),
    sql.Column("basis", sql.String(16), nullable=False),
    sql.Column("trials", sql.Integer, nullable=False),
    sql.Column("timeout", sql.Float),
    sql.Column("untuned", sql.JSON, nullable=False),
    sql.Column("first_run", sql.Integer, nullable=False, default=0),
    sql.Column("winner", sql.JSON(none_as_null=True)),
)
_VERSION = sql.select(FORMAT.c.version)
_LABELS = sql.select(STUDIES.c.label)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def request_key(request: Request) -> str:
    """The key that a new study of the request gets."""
    return request_keys(request)[0]


def request_keys(request: Request) -> list[str]:
    """The keys whose results count for the request, the most exact first.

    A study that holds no digest of its kernel's files counts for any contents of them, and one that
    says nothing of L2 counts for a request whose inputs are warm there. No study is `in_model`,
    since a runner times a kernel alone.
    """
    exact, version, source = request.to_dict(), request.kernel.version, request.kernel.source_digest
    exact.pop("in_model", None)
    requests = [exact, {k: v for k, v in exact.items() if k != "warm"}][: 1 + ("warm" in exact)]
    sources = [(source,), ()] if source else [()]
    return [digest(keys, version, *files) for files in sources for keys in requests]


def parse_label(label: object) -> str:
    if isinstance(label, str) and 0 < len(label) <= MAX_LABEL and label.isprintable():
        return label
    raise InvalidRequest(
        "label", f"must be 1 to {MAX_LABEL} printable characters, not {shown(label)}"
    )


class Database:
    """Safe to share between threads."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.url = location.url or sql.URL.create("sqlite")
        self.engine_options: dict[str, Any]
        if (file := location.file) is not None:
            # With no pool, a file that was replaced is seen at once; mode=rw never creates one.
            uri = f"{file.as_uri()}?mode=rw"
            self.engine_options = {
                "poolclass": sql.NullPool,
                "creator": lambda: sqlite3.connect(uri, timeout=PATIENCE_S, uri=True),
            }
        else:
            patience = {} if "connect_timeout" in self.url.query else {"connect_timeout": 10}
            self.engine_options = {
                "pool_pre_ping": True,
                "pool_size": 2,
                "max_overflow": -1,
                "connect_args": patience,
            }
        try:
            self._engine = sql.create_engine(self.url, **self.engine_options)
        except ImportError:
            advice = "in tiler's clone, run pip install '.[postgres]'"
            raise self.error(f"needs psycopg: {advice}") from None

    def error(self, problem: str) -> InvalidRequest:
        return InvalidRequest("store", f"{self.location} {problem}")

    def unusable(self, cause: BaseException | None) -> InvalidRequest:
        reason = str(cause.orig if isinstance(cause, DBAPIError) else cause).strip()
        return self.error(f"cannot be used: {reason.partition(chr(10))[0]}")

    @contextmanager
    def _connection(self) -> Iterator[sql.Connection]:
        if (file := self.location.file) is not None and not file.is_file():
            raise self.error("is a folder" if file.is_dir() else "does not exist; tuning makes one")
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise self.unusable(error) from None

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """On a store of the format that this tiler knows; raises InvalidRequest for any other."""
        with self._connection() as connection:
            if not self._has_format(connection):
                raise self.error("holds no tuning results; tuning makes a store")
            yield connection
            connection.commit()

    def require_label(self, label: str) -> None:
        """Raises InvalidRequest if the store has studies, but none under `label`."""
        with self.transaction() as connection:
            if connection.scalar(_LABELS.filter_by(label=parse_label(label)).limit(1)) is None and (
                labels := connection.scalars(_LABELS.distinct().order_by("label")).all()
            ):
                raise unknown("label", label, labels)

    def _has_format(self, connection: sql.Connection) -> bool:
        try:
            version = connection.scalar(_VERSION)
        except DBAPIError:
            connection.rollback()
            if sql.inspect(connection).has_table(FORMAT.name):
                raise
            return False
        if version not in (None, FORMAT_VERSION):
            raise self.error(f"has format {version}, but this tiler knows only {FORMAT_VERSION}")
        return version is not None

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Makes what is missing. The format is written last, so a kill leaves no half store."""
        if (file := self.location.file) is not None and not file.exists():
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch()
            except OSError as error:
                raise self.error(f"cannot be made: {error.strerror}") from None
        with self._connection() as connection, self.lock("setup"):
            complete = self._has_format(connection)
            yield
            if not complete:
                TABLES.create_all(connection)
                connection.execute(FORMAT.insert().values(version=FORMAT_VERSION))
                connection.commit()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Excludes other threads, processes and hosts. It is freed when its holder dies."""
        with self._attempt(name, PATIENCE_S) as taken:
            if not taken:
                raise self.error(f"has been locked by another worker for {PATIENCE_S} s")
            yield

    def is_locked(self, name: str) -> bool:
        with self._attempt(name, 0) as taken:
            return not taken

    @contextmanager
    def _attempt(self, name: str, seconds: int) -> Iterator[bool]:
        number = int(digest(name)[:15], 16)
        if (file := self.location.file) is not None:
            with ExitStack() as stack:
                try:
                    taken = stack.enter_context(file_lock(Path(f"{file}.{number:x}.lock"), seconds))
                except OSError as error:
                    raise self.error(f"cannot be locked: {error.strerror}") from None
                yield taken
            return
        with self._connection() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.detach()  # so that closing it ends the session, and with it the lock
            if seconds:
                connection.exec_driver_sql(f"SET lock_timeout = '{seconds}s'")
                connection.execute(sql.select(sql.func.pg_advisory_lock(number)))
            yield bool(connection.scalar(sql.select(sql.func.pg_try_advisory_lock(number))))


def database(store: StoreName) -> Database:
    return _database(locate(store), os.getpid())


@lru_cache(maxsize=16)
def _database(location: Location, process: int) -> Database:
    """A forked `process` must not share its parent's connections."""
    return Database(location)
