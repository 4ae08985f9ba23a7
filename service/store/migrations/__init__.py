"""Alembic migrations, which run at each start."""
