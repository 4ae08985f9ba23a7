import os

import pytest

from service.engines.local.board import Board
from service.engines.shares import Shares


@pytest.mark.parametrize("wanted", [1, 2, 3, 16])
@pytest.mark.parametrize("tenants", [0, 1, 2, 50])
def test_something_is_always_left_for_calls_and_for_other_tenants(wanted, tenants):
    shares = Shares.of(wanted, tenants)
    assert 1 <= shares.jobs_per_tenant <= shares.jobs < shares.workers
    assert shares.jobs_per_tenant < shares.workers_per_tenant
    assert (shares.jobs_per_tenant < shares.jobs) == (shares.workers_per_tenant < shares.workers) == (tenants > 1)


def test_cores_are_shared_evenly_as_tasks_come_and_go():
    board = Board.create(workers=3)
    os.close(board.descriptor)
    assert board.claim_cores(0, quota=8) == 8
    assert board.claim_cores(1, quota=8) == 1
    assert [board.claim_cores(seat, quota=8) for seat in (0, 1)] == [4, 4]
    board.clear(0)
    assert board.claim_cores(1, quota=8) == 8
