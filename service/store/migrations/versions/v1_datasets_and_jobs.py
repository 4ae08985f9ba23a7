"""Datasets and jobs."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, String, Text, UniqueConstraint

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("position", Integer, primary_key=True),
        Column("id", String, nullable=False),
        Column("tenant", String, nullable=False),
        Column("format_version", Integer, nullable=False),
        Column("rows", BigInteger, nullable=False),
        Column("size_bytes", BigInteger, nullable=False),
        Column("uploaded_at", Double, nullable=False),
        Column("description", Text, nullable=False),
        UniqueConstraint("id", name="datasets_id"),
    )
    op.create_index("datasets_by_tenant", "datasets", ["tenant", "position"])
    op.create_table(
        "jobs",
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
        UniqueConstraint("id", name="jobs_id"),
        UniqueConstraint("tenant", "idempotency_key", name="jobs_idempotency_key"),
    )
    op.create_index("jobs_by_tenant", "jobs", ["tenant", "position"])
    op.create_index("jobs_by_status", "jobs", ["status", "tenant", "position"])
    op.create_table(
        "needs",
        Column("dataset_id", String, ForeignKey("datasets.id"), primary_key=True),
        Column("job_id", String, ForeignKey("jobs.id"), primary_key=True),
    )
