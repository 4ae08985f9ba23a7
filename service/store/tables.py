"""The database's tables. A change here needs a migration. Times are seconds since 1970."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
)

# Of a dataset's description, and of a job's spec, result and error.
FORMAT_VERSION = 1

metadata = MetaData()

datasets = Table(
    "datasets",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False),
    Column("tenant", String, nullable=False),
    Column("format_version", Integer, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("size_bytes", BigInteger, nullable=False),
    Column("uploaded_at", Double, nullable=False),
    Column("description", Text, nullable=False),
    UniqueConstraint("id", name="datasets_id"),
    Index("datasets_by_tenant", "tenant", "position"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False),
    Column("tenant", String, nullable=False),
    Column("format_version", Integer, nullable=False),
    Column("idempotency_key", String),
    Column("spec_digest", String, nullable=False),
    Column("status", String, nullable=False),
    Column("progress", Double, nullable=False),
    Column("worker_deaths", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("error", Text),
    # Names the attempt that is running.
    Column("lease", String),
    Column("lease_ends_at", Double),
    # Set through one replica for the one that runs the job.
    Column("cancel_requested", Boolean, nullable=False, server_default=false()),
    UniqueConstraint("id", name="jobs_id"),
    UniqueConstraint("tenant", "idempotency_key", name="jobs_idempotency_key"),
    Index("jobs_by_tenant", "tenant", "position"),
    Index("jobs_by_status", "status", "tenant", "position"),
)

# The datasets that unfinished jobs need.
needs = Table(
    "needs",
    metadata,
    Column("dataset_id", String, ForeignKey("datasets.id"), primary_key=True),
    Column("job_id", String, ForeignKey("jobs.id"), primary_key=True),
)

# One row, in a database that replicas share: the data folder that holds its files.
folder = Table("folder", metadata, Column("id", String, primary_key=True))
