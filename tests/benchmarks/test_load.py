from dataclasses import replace

import pytest

from benchmarks.load.audit import leaks, unexplained_failures
from benchmarks.load.caller import BROKEN, Call
from benchmarks.load.run import run
from benchmarks.load.target import Kill, Level

KILLS = [Kill(of_server=False, sent=10, gone=11, mended=15), Kill(of_server=True, sent=20, gone=21, mended=25)]


def test_nothing_is_lost_doubled_or_leaked_while_processes_are_killed_under_load(tmp_path):
    outcome = run(tmp_path, seconds=10, seed=0)
    assert outcome.faults == []
    assert {kill.of_server for kill in outcome.kills} == {True, False}
    replies = {(call.kind, call.status) for call in outcome.mixed.calls}
    assert replies >= {("small fit", 200), ("small fit", BROKEN), ("upload", 201), ("submit", 202), ("poll", 200)}


@pytest.mark.parametrize(
    ("failures", "is_explained"),
    [
        ([(9, 12, 500, "worker_died"), (19, 22, BROKEN, None), (19, 22, BROKEN, None)], True),
        ([(9, 12, 500, "worker_died")] * 2, False),
        ([(12, 13, 500, "worker_died")], False),
        ([(9, 12, 500, "internal_error")], False),
        ([(9, 12, BROKEN, None)], False),
        ([(22, 23, BROKEN, None)], False),
        ([(19, 22, 500, "worker_died")], False),
    ],
)
def test_a_kill_explains_only_the_calls_that_it_cut_off(failures, is_explained):
    calls = [Call("small fit", *failure) for failure in failures]
    assert (list(unexplained_failures(calls, KILLS)) == []) == is_explained


def test_one_handle_or_file_too_many_is_a_leak():
    level = Level(server_bytes=10**8, largest_worker_bytes=10**8, handles=40, disk_bytes=10**6, files=4)
    assert len(list(leaks(level, replace(level, handles=41, files=5, server_bytes=10**8 + 1)))) == 2
