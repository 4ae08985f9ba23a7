"""Every comparison that the benchmark makes."""

from benchmarks.case import Case
from benchmarks.data import Diabetes, RealFile, Synthetic

TALL = Synthetic(100_000, 200)
CORRELATED = Synthetic(5_000, 1_000, correlation=0.95)
WIDE = Synthetic(500, 20_000)
LONG = Synthetic(50_000, 100)
BROAD = Synthetic(500, 10_000)
MEDIUM = Synthetic(5_000, 100)
SPARSE = Synthetic(10_000, 20_000, per_row=50, true_count=100)
# About 40 MB as JSON, and 100 MB as CSV.
LARGE_BODY = Synthetic(21_000, 100)
LARGE_TABLE = Synthetic(105_000, 100)
RIBOFLAVIN = RealFile("riboflavin.csv.gz", "y")
GASOLINE = RealFile("gasoline.csv", "octane")
LEUKEMIA = RealFile("leukemia.csv.gz", "aml", exclude=("train",))

SKLEARN, GLMNET, ADELIE, ENDPOINT = ("scikit-learn",), ("glmnet",), ("adelie",), ("FastAPI + scikit-learn",)
ON_TALL = SKLEARN + ADELIE + GLMNET
ON_WIDE = GLMNET + ADELIE + SKLEARN
ON_GLM = GLMNET + ADELIE

LARGE_JSON = Case("json-40mb", LARGE_BODY, ENDPOINT, 4, grid=(0.01,), transport="json")

CASES = [
    Case("lasso-tall-path", TALL, ON_TALL, 1.5),
    Case("lasso-tall-cv", TALL, ON_TALL, 10, folds=10),
    Case("lasso-correlated-path", CORRELATED, ON_TALL, 2),
    Case("lasso-correlated-cv", CORRELATED, ON_TALL, 4, folds=10),
    Case("lasso-wide-path", WIDE, ON_WIDE, 3),
    Case("lasso-wide-cv", WIDE, ON_WIDE, 4, folds=10),
    Case("ridge-tall-loo", Synthetic(20_000, 200), SKLEARN, 10, penalty="ridge"),
    Case("json-small-fit", Diabetes(), ENDPOINT, 2, grid=(0.01,), transport="json"),
    Case("json-small-cv", Diabetes(), ENDPOINT, 10, folds=10, transport="json"),
    LARGE_JSON,
    Case("csv-100mb-cv", LARGE_TABLE, ("pandas + scikit-learn",), 3, folds=10, transport="csv"),
    Case("logistic-tall-path", LONG, ON_GLM, 2.5, loss="logistic"),
    Case("logistic-tall-cv", LONG, ON_GLM, 4, loss="logistic", folds=10),
    Case("logistic-wide-path", BROAD, ON_GLM, 2, loss="logistic"),
    Case("logistic-leukemia-path", LEUKEMIA, ON_GLM, 2, loss="logistic"),
    Case("multinomial-path", Synthetic(10_000, 100), GLMNET, 2, loss="multinomial"),
    Case("poisson-path", LONG, GLMNET, 2, loss="poisson"),
    Case("sparse-squared-path", SPARSE, GLMNET, 2),
    Case("sparse-logistic-path", SPARSE, GLMNET, 2, loss="logistic"),
    # This lambda is LinearSVC's default, C = 1.
    Case("hinge", LONG, SKLEARN, 2, loss="hinge", penalty="ridge", grid=(1e-5,)),
    Case("absolute-lasso", MEDIUM, SKLEARN, 5, loss="absolute", grid=(0.05,)),
    Case("quantile-lasso", MEDIUM, SKLEARN, 5, loss="quantile", quantile=0.8, grid=(0.05,)),
    Case("group-wide-path", BROAD, ADELIE, 2, penalty="group_lasso", group_size=5),
    Case("group-tall-path", Synthetic(50_000, 250), ADELIE, 4, penalty="group_lasso", group_size=5),
    Case("slope-path", Synthetic(500, 5_000), ("sortedl1",), 2, penalty="slope"),
    Case("best-subset", Synthetic(500, 20_000, correlation=0.5, true_count=10), ("abess",), 2, penalty="l0", draws=5),
    Case("dantzig", Synthetic(200, 500, true_count=10), ("HiGHS",), 10, penalty="dantzig", grid=(0.2,)),
    # Shapes with no target, to show that the speed is not particular to those above.
    Case("other-square-path", Synthetic(1_000, 1_200, correlation=0.5), ON_WIDE),
    Case("other-narrow-cv", Synthetic(500_000, 20, true_count=10), ON_TALL, folds=10),
    Case("other-elastic-net-path", Synthetic(200, 5_000, correlation=0.8), ON_WIDE, penalty="elastic_net", alpha=0.5),
    Case("other-ridge-wide-loo", Synthetic(500, 2_000), SKLEARN, penalty="ridge"),
    Case("other-logistic-path", Synthetic(3_000, 200, correlation=0.8), ON_GLM, loss="logistic"),
    Case("other-sparse-tall-path", Synthetic(100_000, 1_000, per_row=10, true_count=50), GLMNET),
    Case("other-riboflavin-path", RIBOFLAVIN, ON_WIDE),
    Case("other-riboflavin-cv", RIBOFLAVIN, ON_WIDE, folds=10),
    Case("other-gasoline-path", GASOLINE, ON_WIDE),
    Case("other-gasoline-cv", GASOLINE, ON_WIDE, folds=10),
]

DENSE_MEMORY_CASES = [
    Case("memory-tall-cv", TALL, folds=10),
    Case("memory-wide-cv", WIDE, folds=10),
    Case("memory-logistic-cv", Synthetic(100_000, 100), loss="logistic", folds=10),
]
SPARSE_MEMORY_CASE = Case(
    "memory-sparse", Synthetic(100_000, 1_000_000, per_row=100, true_count=100), grid=(1, 0.7, 0.5, 0.3, 0.2, 0.1)
)
