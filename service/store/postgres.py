"""What is particular to PostgreSQL."""

from sqlalchemy import Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from service.errors import StartupError, missing_extra

DISK_FULL = "53100"

_WRITERS_LOCK = int.from_bytes(b"regfit")
# A replica that freezes, or is cut off, in the middle of its turn loses its connection and with it the lock.
_TAKE_TURN = (
    f"SELECT set_config('idle_in_transaction_session_timeout', '10s', true), pg_advisory_xact_lock({_WRITERS_LOCK})"
)
# So that a server that has vanished is an error and not a hang. The URL may say otherwise.
_PATIENCE = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "5", "keepalives_interval": "2"}


def engine_for(text: str) -> Engine:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise StartupError("REGFIT_DATABASE_URL must be of the form postgresql://user:password@host/database.")
    url = url.set(drivername="postgresql+psycopg", query={**_PATIENCE, **url.query})
    try:
        # At any stricter level, a transaction would not see what was committed while it waited for its turn.
        engine = create_engine(url, hide_parameters=True, pool_pre_ping=True, isolation_level="READ COMMITTED")
    except ImportError:
        raise missing_extra("postgres", "REGFIT_DATABASE_URL") from None
    event.listen(engine, "begin", _take_turn)
    return engine


def _take_turn(connection: Connection) -> None:
    if not connection.get_execution_options().get("only_reads"):
        connection.exec_driver_sql(_TAKE_TURN)
