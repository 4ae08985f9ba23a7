"""Leases on running jobs, and the data folder that the database belongs with."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, String, false

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("jobs", Column("lease", String))
    op.add_column("jobs", Column("lease_ends_at", Double))
    op.add_column("jobs", Column("cancel_requested", Boolean, nullable=False, server_default=false()))
    op.create_table("folder", Column("id", String, primary_key=True))
