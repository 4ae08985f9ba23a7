"""The other losses, and sparse data."""

from benchmarks.case import Case
from benchmarks.data import RealFile, Synthetic
from benchmarks.peers.libraries import ADELIE, GLMNET, SKLEARN
from benchmarks.resources import matrix_memory_check, total_memory_check

LONG = Synthetic(50_000, 100)
BROAD = Synthetic(500, 10_000)
MEDIUM = Synthetic(5_000, 100)
SPARSE = Synthetic(10_000, 20_000, per_row=50, true_count=100)
VAST = Synthetic(100_000, 1_000_000, per_row=100, true_count=100)
LEUKEMIA = RealFile("leukemia.csv.gz", "aml", exclude=("train",))

ON_GLM = (GLMNET, ADELIE)

CASES = [
    Case("logistic-tall-path", LONG, ON_GLM, 2.5, loss="logistic"),
    Case("logistic-tall-cv", LONG, ON_GLM, 4, loss="logistic", folds=10),
    Case("logistic-wide-path", BROAD, ON_GLM, 2, loss="logistic"),
    Case("logistic-leukemia-path", LEUKEMIA, ON_GLM, 2, loss="logistic"),
    Case("multinomial-path", Synthetic(10_000, 100), (GLMNET,), 2, loss="multinomial"),
    Case("poisson-path", LONG, (GLMNET,), 2, loss="poisson"),
    Case("sparse-squared-path", SPARSE, (GLMNET,), 2),
    Case("sparse-logistic-path", SPARSE, (GLMNET,), 2, loss="logistic"),
    # This lambda is LinearSVC's default, C = 1.
    Case("hinge", LONG, (SKLEARN,), 2, loss="hinge", penalty="ridge", grid=(1e-5,)),
    Case("absolute-lasso", MEDIUM, (SKLEARN,), 5, loss="absolute", grid=(0.05,)),
    Case("quantile-lasso", MEDIUM, (SKLEARN,), 5, loss="quantile", quantile=0.8, grid=(0.05,)),
    Case("other-logistic-path", Synthetic(3_000, 200, correlation=0.8), ON_GLM, loss="logistic"),
    Case("other-sparse-tall-path", Synthetic(100_000, 1_000, per_row=10, true_count=50), (GLMNET,)),
]

CHECKS = {
    **matrix_memory_check(Case("memory-logistic-cv", Synthetic(100_000, 100), loss="logistic", folds=10)),
    **total_memory_check(Case("memory-sparse", VAST, grid=(1, 0.7, 0.5, 0.3, 0.2, 0.1)), limit=2e9),
}
