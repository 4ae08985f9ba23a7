"""The most that one request may ask for."""

from pydantic import BaseModel

MEBIBYTE = 2**20
GIBIBYTE = 2**30


class Limits(BaseModel):
    """Each field is also a `REGFIT_*` setting."""

    max_body_bytes: int = 512 * MEBIBYTE
    max_upload_bytes: int = 4 * GIBIBYTE
    max_decompressed_bytes: int = 8 * GIBIBYTE
    max_json_depth: int = 16
    max_path_length: int = 1000
    max_folds: int = 10_000
    max_fits: int = 10_000_000
    max_reply_bytes: int = 512 * MEBIBYTE
    max_memory_bytes: int = 8 * GIBIBYTE
    max_run_seconds: float = 3600
