"""The squared loss, on stored datasets."""

from benchmarks.case import Case
from benchmarks.data import RealFile, Synthetic
from benchmarks.peers.libraries import ADELIE, GLMNET, SKLEARN
from benchmarks.resources import matrix_memory_check

TALL = Synthetic(100_000, 200)
CORRELATED = Synthetic(5_000, 1_000, correlation=0.95)
WIDE = Synthetic(500, 20_000)
RIBOFLAVIN = RealFile("riboflavin.csv.gz", "y")
GASOLINE = RealFile("gasoline.csv", "octane")

ON_TALL = (SKLEARN, ADELIE, GLMNET)
ON_WIDE = (GLMNET, ADELIE, SKLEARN)

CASES = [
    Case("lasso-tall-path", TALL, ON_TALL, 1.5),
    Case("lasso-tall-cv", TALL, ON_TALL, 10, folds=10),
    Case("lasso-correlated-path", CORRELATED, ON_TALL, 2),
    Case("lasso-correlated-cv", CORRELATED, ON_TALL, 4, folds=10),
    Case("lasso-wide-path", WIDE, ON_WIDE, 3),
    Case("lasso-wide-cv", WIDE, ON_WIDE, 4, folds=10),
    Case("ridge-tall-loo", Synthetic(20_000, 200), (SKLEARN,), 10, penalty="ridge"),
    # Shapes with no target, to show that the speed is not particular to those above.
    Case("other-square-path", Synthetic(1_000, 1_200, correlation=0.5), ON_WIDE),
    Case("other-narrow-cv", Synthetic(500_000, 20, true_count=10), ON_TALL, folds=10),
    Case("other-elastic-net-path", Synthetic(200, 5_000, correlation=0.8), ON_WIDE, penalty="elastic_net", alpha=0.5),
    Case("other-ridge-wide-loo", Synthetic(500, 2_000), (SKLEARN,), penalty="ridge"),
    Case("other-riboflavin-path", RIBOFLAVIN, ON_WIDE),
    Case("other-riboflavin-cv", RIBOFLAVIN, ON_WIDE, folds=10),
    Case("other-gasoline-path", GASOLINE, ON_WIDE),
    Case("other-gasoline-cv", GASOLINE, ON_WIDE, folds=10),
]

CHECKS = {
    **matrix_memory_check(Case("memory-tall-cv", TALL, folds=10)),
    **matrix_memory_check(Case("memory-wide-cv", WIDE, folds=10)),
}
