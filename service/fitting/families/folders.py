"""Fits to a folder of Parquet files, whose rows are never held: a summary of each fold stands in for them."""

from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from service.datasets.budget import reserve_memory
from service.datasets.checks import refuse_options
from service.datasets.encoding import MISSING_LEVEL, Encoding
from service.datasets.folders.decoding import Decoder
from service.datasets.folders.root import FIELD
from service.datasets.folders.table import OUTCOME_BYTES, FolderTable
from service.datasets.levels import sort_levels
from service.datasets.observations import Categories, Observations
from service.fitting.families.linear import Linear
from service.fitting.options import check_choice, refuse
from service.fitting.target import Target, read_target
from service.fitting.validation import read_validation
from service.schemas.fit import FitSpec, ValidationOptions
from service.work.context import Context
from solvers.arrays import Indices, Vector
from solvers.caching import cached_property
from solvers.design.dense import DenseDesign
from solvers.errors import Notice, ProblemError
from solvers.fit import Fit
from solvers.methods.base import LARGEST_SQUARE, Route
from solvers.methods.losses import LOSSES
from solvers.methods.table import METHODS
from solvers.problem import Rows
from solvers.selection.choice import RULES
from solvers.selection.criteria import check_criterion
from solvers.selection.folds import NESTED_BELOW_ROWS, Folds
from solvers.streaming.fit import fit_stream
from solvers.streaming.summary import StandIns, Streamed, Summary, combine, stand_ins, summarise, total_of

_SUBJECT = "A Parquet folder"
_NEEDS_ROWS = "it needs the rows in memory, and a Parquet folder is only streamed"
_PENALTIES = ("none", "ridge", "lasso", "elastic_net", "group_lasso", "sparse_group_lasso", "slope")
# The metrics that are sums over rows. Under the squared loss, they must also follow from the moments.
_METRICS = {"squared": ("mse",), "logistic": ("log_loss", "error_rate"), "poisson": ("deviance", "mse", "mae")}
_DEFAULT_FOLDS, _MOST_FOLDS, _MOST_QUESTIONS = 10, 100, 256


class FromFolder(Linear):
    """Comes before the penalty's own family, which then reads its options and writes its result as usual."""

    def check(self) -> None:
        """Reads no more than the first rows."""
        self.check_options()
        self.check_loss()

    def solve(self) -> Fit:
        self.check()
        problem, plan = self.prepare()
        decoder, summaries = self.summarised
        # A question's answer is mostly its Hessian, and a pass should have room for eight shards' answers.
        most = int(np.clip(OUTCOME_BYTES // (8 * 8 * (len(self.origin) + 10) ** 2), 1, _MOST_QUESTIONS))

        def sweep(work: Any, outcome_bytes: int) -> list[Any]:
            return self.folder.sweep(decoder, work, outcome_bytes)[0]

        return fit_stream(problem, plan, Streamed(sweep, summaries, self.origin, self.level, most))

    def check_options(self) -> None:
        spec, options = self.spec, self.spec.validation or ValidationOptions()
        check_choice("loss", str(spec.loss or "squared"), _METRICS, _SUBJECT)
        check_choice("validation.method", str(options.method or "kfold"), ("kfold", "none"), _SUBJECT)
        refuse(spec, ["kernel", "posterior", "training", "network", "tasks"], _NEEDS_ROWS)
        refuse_options(spec.data, ["targets", "task_column", "time_column"], "data", _NEEDS_ROWS)
        refuse(options, ["fold_ids", "group_ids"], "a folder takes `fold_column` or `group_column`", "validation.")
        if spec.data.fold_column:
            refuse_options(spec.data, ["group_column"], "data", "`fold_column` already gives a folder's folds")
        _check_fold_count(options.folds or 0, "validation.folds")
        read_validation(spec, Observations(np.empty((0, 0)), []), None, self.default_validation)
        super().check_options()

    def check_loss(self) -> None:
        spec, loss = self.spec, self.loss_name
        subject = f"{_SUBJECT} with the loss `{loss}`"
        if loss != "logistic" and self.folder.has_labels:
            raise ProblemError("loss", f"{subject} needs a target of numbers. For two classes, use `logistic`.")
        if spec.validation and spec.validation.metric:
            check_choice("validation.metric", str(spec.validation.metric), _METRICS[loss], subject)
        criteria = LOSSES[loss].criteria if loss == "squared" else ()
        check_choice("select", str(spec.select or "min"), (*RULES, *criteria), subject)
        if loss != "squared" and spec.relax:
            refuse(spec, ["relax"], "on a Parquet folder it is for the squared loss")

    # The data.

    @cached_property
    def folder(self) -> FolderTable:
        return FolderTable(self.spec.data, self.context)

    @cached_property
    def loss_name(self) -> str:
        return str(self.spec.loss or ("logistic" if self.folder.has_labels else "squared"))

    @cached_property
    def levels(self) -> dict[str, Any]:
        roles = ["target"] * (self.loss_name == "logistic") + ["fold_column"] * bool(self.spec.data.fold_column)
        return self.folder.count_levels(roles)

    def _levels_of(self, role: str) -> list[str]:
        return sort_levels(self.levels[self.folder.roles[role].name].keys() - {MISSING_LEVEL})

    @cached_property
    def target(self) -> Target:
        if self.loss_name != "logistic":
            refuse(self.spec, ["positive_class"], "the target is not classes")
            return Target(LOSSES[self.loss_name])
        classes = self._levels_of("target")
        if len(classes) > 2:
            raise ProblemError("data.target", f"{_SUBJECT} takes two classes, and there are {len(classes):,}.")
        labels = Categories(classes, np.arange(len(classes)))
        return read_target(self.spec, Observations(np.empty((len(classes), 0)), [], labels=labels), "data.target")

    @cached_property
    def first_decoder(self) -> Decoder:
        options, folds = self.spec.validation or ValidationOptions(), None
        count = 1 if options.method == "none" else options.folds or _DEFAULT_FOLDS
        if self.spec.data.fold_column:
            folds = {name: fold for fold, name in enumerate(self._levels_of("fold_column"))}
            _check_fold_count(count := len(folds), "data.fold_column")
        features = self.folder.first_encodings(self.levels, self.method.drops_first_level and self.fit_intercept)
        width = sum(feature.width for feature in features)
        if not 0 < width <= LARGEST_SQUARE:
            message = f"{_SUBJECT} takes from 1 to {LARGEST_SQUARE:,} features, and these columns give {width:,}."
            raise ProblemError("data.features", message, "limit_exceeded")
        # The summaries, and the stand-in rows as they are built.
        reserve_memory(8 * 8 * count * (width + 2) ** 2, "Summarising the folds", FIELD, self.context)
        unit = abs(self.folder.typical("weight_column")) or 1.0
        counts, seed = self.target.loss.link == "log", self.spec.seed or 0
        return Decoder(self.folder.source, features, self.target.positive_class, counts, unit, count, seed, folds)

    @cached_property
    def origin(self) -> Vector:
        """Taken off the features, so that the stand-in rows lose no digits to a column's level."""
        means = [[each.mean or 0.0] * each.width for each in self.first_decoder.features]
        return np.concatenate(means) * self.fit_intercept

    @cached_property
    def level(self) -> float:
        """The same for the target."""
        return self.folder.typical("target") if self.fit_intercept and self.loss_name == "squared" else 0.0

    @cached_property
    def summarised(self) -> tuple[Decoder, list[Summary]]:
        """How the rows are read, and each fold's summary."""
        decoder, has_offset = self.first_decoder, "offset_column" in self.folder.roles
        origin = np.concatenate([self.origin, [0.0] * has_offset, [self.level]])
        size, share = 8 * decoder.fold_count * (len(origin) + 4) ** 2, 0.85 if self.loss_name == "squared" else 0.05
        shards, tallies = self.folder.sweep(decoder, partial(summarise, origin), size, share)
        decoder, has_gaps = self.folder.with_means(decoder, tallies)
        if has_gaps:
            del shards
            shards, _ = self.folder.sweep(decoder, partial(summarise, origin), size, share)
        summaries = combine(shards)
        if not summaries:
            raise ProblemError("data.target", "No row has both a target and a weight above zero.")
        given = self.spec.validation and self.spec.validation.folds
        if decoder.fold_of_level is None and len(summaries) < min(given or 2, decoder.fold_count):
            message = f"Only {len(summaries)} of the {decoder.fold_count} folds got any rows. Use fewer, or `none`."
            raise ProblemError("validation.folds", message)
        return replace(decoder, used_folds=tuple(summaries)), list(summaries.values())

    @cached_property
    def stand_ins(self) -> StandIns:
        return stand_ins(self.summarised[1], "offset_column" in self.folder.roles)

    def load(self) -> tuple[Observations, Encoding]:
        encoding, rows = self.folder.encoding(self.summarised[0].features), self.stand_ins
        fold_ids = rows.parts if self.first_decoder.fold_count > 1 or self.spec.data.fold_column else None
        observations = Observations(
            rows.x,
            encoding.feature_names,
            encoding.level_features,
            weights=rows.weights,
            fold_ids=fold_ids,
            notices=self.folder.notices,
        )
        return observations, encoding

    def rows(self, observations: Observations, where: str) -> Rows:
        if observations is not self.observations:
            return super().rows(observations, where)
        rows = self.stand_ins
        return Rows(rows.y[None], self.weights, rows.counts, design=DenseDesign(rows.x), offset=rows.offset)

    def check_data(self) -> None:
        super().check_data()
        summaries = self.summarised[1]
        check_criterion(self.select or "min", total_of(summaries).rows, len(self.origin))
        if self.loss_name == "poisson" and not self._mean_targets().max() > 0:
            message = "Every count is 0, so the best model has an intercept of minus infinity."
            raise ProblemError("data.target", message, "no_solution")
        if self.loss_name == "logistic" and self._folds_per_class() < 1 + bool(self.folds.count) + self.folds.nested:
            message = "A class is too rare for this validation, or has no weight: a fit would train without it."
            raise ProblemError("validation" if self.folds.count else "data.target", message)

    def _mean_targets(self) -> Vector:
        """Each fold's, rid of the rounding that taking off the offset left."""
        means = np.array([summary.mean[len(self.origin) :].sum() for summary in self.summarised[1]])
        return means.round(13) if "offset_column" in self.folder.roles else means

    def _folds_per_class(self) -> int:
        """How many folds hold the class that is in the fewest."""
        means = self._mean_targets()
        return int(min(np.count_nonzero(means > -1), np.count_nonzero(means < 1)))

    # The plan.

    @cached_property
    def class_codes(self) -> Indices | None:
        return None

    @cached_property
    def folds(self) -> Folds:
        """Whether they are nested goes by the real rows."""
        folds = super().folds
        if self.validation.nested is not None:
            return folds
        few = total_of(self.summarised[1]).rows < NESTED_BELOW_ROWS and folds.count >= 3
        spare = self.loss_name != "logistic" or self._folds_per_class() > 2
        return replace(folds, nested=few and spare and self.select in RULES and self.spec.test is None)

    @cached_property
    def route(self) -> Route:
        return super().route if self.loss_name == "squared" else replace(super().route, name="batched_newton")

    def warnings(self, fit: Fit) -> list[Notice]:
        notices = super().warnings(fit)
        if fit.lambdas[fit.chosen] == 0 and total_of(self.summarised[1]).nearly_dependent(len(self.origin)):
            message = (
                "Some features are combinations of others to four digits or more, and sums of products hold too few "
                "digits to tell them apart. Leave some out, or use a penalty such as `ridge`."
            )
            notices.append(Notice("ill_conditioned", message))
        return notices


def _check_fold_count(count: int, field: str) -> None:
    if count > _MOST_FOLDS:
        raise ProblemError(field, f"{_SUBJECT} takes {_MOST_FOLDS} folds at most, not {count:,}.", "limit_exceeded")


@cache
def _with_family(name: str) -> type[Linear]:
    own = import_module(f"service.fitting.families.{name}").FAMILY
    return FromFolder if own is Linear else type(f"{own.__name__}FromFolder", (FromFolder, own), {})


def _family(spec: FitSpec, context: Context) -> Linear:
    check_choice("penalty", str(spec.penalty), _PENALTIES, _SUBJECT)
    return _with_family(METHODS[spec.penalty].family)(spec, context)


FAMILY = _family
