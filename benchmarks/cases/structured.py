"""Groups, SLOPE, the best subset and the Dantzig selector."""

from benchmarks.case import Case
from benchmarks.data import Synthetic
from benchmarks.peers.libraries import ADELIE, Library

SORTEDL1 = Library("sortedl1", "with_sortedl1.py", requirement="sortedl1==1.11.3")
ABESS = Library("abess", "with_abess.py", lambda _: ["seq", "gs"], "abess==0.4.11")
HIGHS = Library("HiGHS", "with_highs.py", lambda _: ["gram", "residuals"])

CASES = [
    Case("group-wide-path", Synthetic(500, 10_000), (ADELIE,), 2, penalty="group_lasso", group_size=5),
    Case("group-tall-path", Synthetic(50_000, 250), (ADELIE,), 4, penalty="group_lasso", group_size=5),
    Case("slope-path", Synthetic(500, 5_000), (SORTEDL1,), 2, penalty="slope"),
    Case("best-subset", Synthetic(500, 20_000, correlation=0.5, true_count=10), (ABESS,), 2, penalty="l0", draws=5),
    Case("dantzig", Synthetic(200, 500, true_count=10), (HIGHS,), 10, penalty="dantzig", grid=(0.2,)),
]
