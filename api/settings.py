"""The service's settings. Each comes from the variable `TILER_<NAME>` unless it is given."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

PREFIX = "TILER_"


def _split_paths(value: object) -> object:
    return [path for path in value.split(os.pathsep) if path] if isinstance(value, str) else value


class Settings(BaseSettings):
    """The limits hold for each worker."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8000, ge=0, le=65535)
    workers: PositiveInt = 1
    access_log: bool = True
    stop_seconds: PositiveInt = 8

    store: str | None = Field(default=None, repr=False)  # a URL may hold a password
    label: str | None = None
    profile: Path | None = None
    kernel_files: Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_split_paths)] = ()
    token: SecretStr | None = None

    max_body_bytes: PositiveInt = 1 << 20
    max_batch: PositiveInt = 1000
    max_check_bytes: PositiveInt = 64 << 20
    max_seconds: PositiveFloat = 60
    max_requests: PositiveInt = 512
    heavy_processes: PositiveInt = 2
    heavy_queue: NonNegativeInt = 16
    wait_seconds: PositiveFloat = 15

    def as_environment(self) -> dict[str, str]:
        """The variables that give another process these settings."""
        values = self.model_dump(exclude_none=True)
        values["kernel_files"] = os.pathsep.join(map(str, self.kernel_files))
        if self.token is not None:
            values["token"] = self.token.get_secret_value()
        return {PREFIX + name.upper(): str(value) for name, value in values.items()}
