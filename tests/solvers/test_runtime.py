import threading

import pytest

from solvers.errors import ProblemError
from solvers.monitor import Monitor
from solvers.runtime import checkpoint, parallel_map, share_out, supervised, threads_for

LARGE = 1e12


class TwoCores(Monitor):
    def cores(self):
        return 2


def test_items_run_side_by_side_and_keep_their_order():
    both_started = threading.Barrier(2, timeout=10)

    def square(item):
        if item < 2:
            both_started.wait()
        return item * item

    with supervised(TwoCores(), None):
        assert parallel_map(square, range(7), LARGE) == [0, 1, 4, 9, 16, 25, 36]


def test_a_parallel_stage_starts_no_threads_of_its_own():
    with supervised(TwoCores(), None):
        assert parallel_map(lambda _: threads_for(LARGE), range(4), LARGE) == [1] * 4
        assert threads_for(LARGE) == 2


def test_shares_cover_every_item_once():
    with supervised(TwoCores(), None):
        assert share_out(lambda share: list(range(7))[share], 7, LARGE) == [[0, 1, 2], [3, 4, 5, 6]]


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_stops_the_other_thread_and_is_the_error_raised(failing):
    both_started = threading.Barrier(2, timeout=10)

    def work(item):
        both_started.wait()
        while item != failing:
            checkpoint()
        raise ProblemError("data", "The first failure.")

    with supervised(TwoCores(), 20), pytest.raises(ProblemError, match="first failure"):
        parallel_map(work, range(2), LARGE)
