"""The most that one request may ask for."""

from pydantic import BaseModel, PositiveFloat, PositiveInt

MEBIBYTE = 2**20
GIBIBYTE = 2**30


class Limits(BaseModel):
    """Each field is also a `REGFIT_*` setting."""

    max_body_bytes: PositiveInt = 512 * MEBIBYTE
    max_upload_bytes: PositiveInt = 4 * GIBIBYTE
    max_decompressed_bytes: PositiveInt = 8 * GIBIBYTE
    max_json_depth: PositiveInt = 16
    max_path_length: PositiveInt = 1000
    max_folds: PositiveInt = 10_000
    max_fits: PositiveInt = 10_000_000
    max_reply_bytes: PositiveInt = 512 * MEBIBYTE
    max_memory_bytes: PositiveInt = 8 * GIBIBYTE
    max_parquet_files: PositiveInt = 100_000
    max_run_seconds: PositiveFloat = 3600
    # The folder or URL that a request's `parquet_folder` lies below.
    parquet_root: str | None = None
