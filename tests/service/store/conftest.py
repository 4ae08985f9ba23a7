import pytest


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.scale_out)])
def place(request, tmp_path):
    """Where an empty database is."""
    if request.param == "sqlite":
        return tmp_path / "regfit.sqlite3"
    return request.getfixturevalue("postgres").new_database()
