"""Where a store is: an SQLite file or a PostgreSQL database."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from platformdirs import user_data_path

from tiler.errors import InvalidRequest, shown

if TYPE_CHECKING:
    from sqlalchemy import URL

StoreName: TypeAlias = str | os.PathLike[str]

# One slash counts too: that is what is left of a URL that has passed through a Path.
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+]+):/", re.IGNORECASE)
# What a mistyped or quoted URL still has. Taken as a path, its password would be printed.
_CONNECTION = re.compile(r"://|:[^@]*@|password\s*=", re.IGNORECASE)
_FORMS = "give a file's path, sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE"
_ADDRESS_KEYS = ("host", "hostaddr", "port", "user", "dbname", "service")


class Location(NamedTuple):
    """A store's file or its URL, never both. It prints without its password."""

    file: Path | None = None
    url: "URL | None" = None

    def __str__(self) -> str:
        if self.url is None:
            return str(self.file)
        secrets = [key for key in self.url.query if key not in _ADDRESS_KEYS]
        return (
            self.url.difference_update_query(secrets)
            .set(drivername="postgresql")
            .render_as_string()
        )


def default_store() -> Path:
    return user_data_path("tiler") / "tuning.db"


def store_files(store: StoreName) -> list[Path]:
    """An SQLite store's file and its journals. Any other name, even a bad one, has none."""
    try:
        file = locate(store).file
    except InvalidRequest:
        return []
    return [Path(f"{file}{suffix}") for suffix in ("", "-journal", "-wal", "-shm") if file]


def locate(store: StoreName) -> Location:
    """No message here repeats a URL, since a malformed one may hold a password anywhere."""
    if not isinstance(store, str | os.PathLike):
        raise InvalidRequest("store", f"is of type {type(store).__name__}; {_FORMS}")
    text = os.fspath(store)
    if "\0" in text or not text.strip():
        raise InvalidRequest("store", f"is no name; {_FORMS}")
    if (scheme := _SCHEME.match(text)) is None:
        if _CONNECTION.search(text) and not Path(text).is_absolute():
            raise InvalidRequest("store", f"looks like a connection string; {_FORMS}")
        return _file(text)
    backend = scheme[1].lower().partition("+")[0]
    if backend not in ("sqlite", "postgres", "postgresql"):
        raise InvalidRequest("store", f"{shown(backend)} is not supported; {_FORMS}")
    from sqlalchemy import make_url  # slow to import, and a path needs none of it
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InvalidRequest("store", f"is a malformed URL; {_FORMS}") from None
    if backend == "sqlite":
        return _file(url.database or ":memory:")
    if "@" in f"{url.host}{url.database}" or text.count("@") > 1:
        raise InvalidRequest("store", "has a stray @; write one in a name or password as %40")
    return Location(url=url.set(drivername="postgresql+psycopg"))


def _file(path: str) -> Location:
    if path == ":memory:":
        raise InvalidRequest("store", f"must outlast the process; {_FORMS}")
    return Location(file=Path(os.path.realpath(os.path.expanduser(path))))  # noqa: PTH111
