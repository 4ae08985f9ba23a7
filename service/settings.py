"""Everything an operator can set. Each field is the environment variable `REGFIT_<NAME>`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, FilePath, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.limits import GIBIBYTE, MEBIBYTE, Limits
from service.machine import usable_cores, usable_memory


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="REGFIT_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    data_dir: Path = Path(".regfit")
    api_keys: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    cores: PositiveInt = Field(default_factory=usable_cores)
    workers: PositiveInt | None = None
    memory_budget_bytes: PositiveInt = Field(default_factory=lambda: usable_memory() * 3 // 4)
    disk_budget_bytes: PositiveInt = 16 * GIBIBYTE
    min_free_disk_bytes: NonNegativeInt = 64 * MEBIBYTE

    max_waiting_calls: NonNegativeInt = 256
    max_wait_seconds: PositiveFloat = 120
    max_memory_wait_seconds: PositiveFloat = 5
    max_queued_jobs: PositiveInt = 1000
    max_job_attempts: PositiveInt = 3
    stall_seconds: PositiveFloat = 30
    drain_seconds: NonNegativeInt = 20
    retention_seconds: PositiveFloat | None = None

    database_url: SecretStr | None = None
    lease_seconds: Annotated[float, Field(ge=1)] = 30

    dask: str | None = None
    dask_tls_ca_file: FilePath | None = None
    dask_tls_cert: FilePath | None = None
    dask_tls_key: FilePath | None = None
    dask_cache_bytes: NonNegativeInt = 16 * GIBIBYTE

    @property
    def limits(self) -> Limits:
        return Limits(**self.model_dump(include=set(Limits.model_fields)))
