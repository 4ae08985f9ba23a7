from contextlib import contextmanager

import pytest

from solvers.errors import ProblemError


@contextmanager
def refused(field, *words, code=None):
    with pytest.raises(ProblemError) as caught:
        yield caught
    assert caught.value.field == field
    for word in words:
        assert word in caught.value.message
    assert code in (None, caught.value.code)


def codes(notices):
    return [notice.code for notice in notices]


def records(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
