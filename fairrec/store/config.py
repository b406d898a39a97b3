"""The operator's settings, from FAIRREC_* environment variables."""

from pathlib import Path
from typing import Self

import platformdirs
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from fairrec.base import InputError
from fairrec.store.cache import DiskCache
from fairrec.store.machine import total_memory

MB = 2**20


class Config(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FAIRREC_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("fairrec"))
    cache_mb: int = Field(4096, gt=0)
    uploads_mb: int = Field(10240, gt=0)
    """The disk space for saved tables. Beyond it new uploads are refused, and none is deleted."""
    keep_days: float | None = Field(None, gt=0)
    """How long an upload is kept. By default, until its owner deletes it."""
    memory_mb: int | None = Field(None, gt=0)
    """The memory that the dashboard's jobs may use together. By default, half of the total."""
    workers: int = Field(2, gt=0)
    queue: int = Field(16, gt=0)
    guest_seconds: int = Field(120, gt=0)
    """The most work that a guest or a demo link may ask for, in estimated seconds on one core."""
    scheduler: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        """Like `Config()`, but a bad value is an `InputError` that names its variable."""
        try:
            return cls()
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"FAIRREC_{str(first['loc'][0]).upper()}: {first['msg']}.") from None

    @property
    def memory(self) -> int:
        """The bytes that jobs and uploads may use together."""
        return self.memory_mb * MB if self.memory_mb else total_memory() // 2

    def cache(self, folder: str) -> DiskCache:
        """Return the disk cache with this name. All caches share the limit `cache_mb`."""
        return DiskCache(self.home / "cache", folder, self.cache_mb * MB)
