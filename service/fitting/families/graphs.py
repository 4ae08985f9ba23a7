"""`laplacian`: the labelled nodes are the rows that folds are made of, and the graph is the penalty."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np

from service.datasets.budget import reserve_memory
from service.datasets.checks import refuse_options
from service.datasets.encoding import Encoding
from service.datasets.load import load_training
from service.datasets.observations import Categories, Observations
from service.fitting.cost import check_limit
from service.fitting.families.linear import Linear
from service.fitting.options import check_choice, refuse
from service.fitting.preparation import target_field
from service.fitting.target import Target, read_target
from service.schemas.areas.graphs import GraphOptions
from service.schemas.choices import LossName
from solvers.arrays import Indices
from solvers.caching import cached_property
from solvers.errors import Notice, ProblemError
from solvers.fit import Fit, fit
from solvers.graphs.penalty import Laplacian, Space
from solvers.graphs.propagation import build_graph
from solvers.methods.graphs import REDUCED
from solvers.problem import Rows
from solvers.selection.choice import RULES

_NEIGHBOURS = 10
_PER_ROW = ("y", "weights", "times", "group_ids", "fold_ids")
# With edges, features serve only to predict, and are read only if one of these asks for them.
_FEATURE_OPTIONS = {"x", "x_sparse", "features", "exclude", "categorical"}
# At their peak: the graph with its coarser levels and forest, and a number as an array, an object and text.
_BYTES_PER_EDGE, _BYTES_PER_NODE, _BYTES_PER_VALUE, _BYTES_IN_REPLY = 150, 150, 160, 24


class Graphs(Linear):
    def solve(self) -> Fit:
        problem, plan = self.prepare()
        build_graph(cast(Laplacian, problem.penalty), plan.route.name == REDUCED, plan.max_iterations)
        return fit(problem, plan)

    def check_options(self) -> None:
        super().check_options()
        spec, reason = self.spec, "each node has a free value, and there are no coefficients"
        refuse(spec, [name for name in ("fit_intercept", "return_path") if getattr(spec, name)], reason)
        refuse_options(spec.data, ["offset", "offset_column"], "data", reason)
        check_choice("loss", spec.loss or "squared", self.method.losses, "The penalty `laplacian`")
        check_choice("select", spec.select or "min", RULES, "The penalty `laplacian`")
        refuse(spec, ["positive_class"], "each class has values of its own")
        if not self.has_features:
            refuse(spec, ["test", "standardize"], "the nodes have no features to measure distances by")

    def check_data(self) -> None:
        super().check_data()
        if (edges := self.graph.edges) is None:
            return
        low, high = np.minimum(edges["source"], edges["target"]), np.maximum(edges["source"], edges["target"])
        pairs = low.astype(np.int64) * self.node_count + high
        ordered = np.sort(pairs)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            first, second = np.flatnonzero(pairs == repeated[0])[:2]
            message = f"Edges {first} and {second} join the same two nodes. Give each edge once, in either direction."
            raise ProblemError("graph.edges", message)

    def check_cost(self) -> None:
        task, x, context = self.task, self.nodes.x, self.context
        values = self.node_count * task.outputs
        stored = x.shape[0] * (x.shape[1] + task.outputs) if self.has_features else 0
        reply = _BYTES_IN_REPLY * (values + self.node_count) + 15 * stored
        check_limit("graph", reply, "bytes of reply", "max_reply_bytes", context)
        super().check_cost()
        graph = _BYTES_PER_EDGE * task.options["edges"] + _BYTES_PER_NODE * self.node_count
        folds = min(max(task.options["paths"], 1), context.monitor.cores()) * self.route.memory
        scored = 8 * task.path_length * task.outputs * task.rows * bool(self.folds.count)
        total = graph + _BYTES_PER_VALUE * values + 80 * stored + folds + scored
        reserve_memory(total, f"A graph of {self.node_count:,} nodes", "graph", context)

    # The nodes.

    @cached_property
    def graph(self) -> GraphOptions:
        return self.spec.graph or GraphOptions()

    @property
    def has_features(self) -> bool:
        asked = self.graph.neighbors or _FEATURE_OPTIONS & self.spec.data.model_fields_set
        return self.graph.edges is None or bool(asked)

    @cached_property
    def _all_rows(self) -> tuple[Observations, Encoding]:
        return load_training(
            self.spec.data,
            self.context,
            drop_first_level=False,
            allow_sparse=False,
            without_features=not self.has_features,
            keep_unlabelled=True,
        )

    @property
    def nodes(self) -> Observations:
        return self._all_rows[0]

    @cached_property
    def labelled(self) -> Indices:
        return np.flatnonzero(cast(Indices, self.nodes.labelled))

    @cached_property
    def node_count(self) -> int:
        edges = self.graph.edges
        named = 0 if edges is None else 1 + int(max(edges["source"].max(), edges["target"].max()))
        return max(named, int(self.nodes.x.shape[0]))

    @cached_property
    def neighbours(self) -> int | None:
        if not self.has_features:
            return None
        most = int(self.nodes.x.shape[0]) - (self.graph.edges is None)
        if (self.graph.neighbors or 1) > most:
            raise ProblemError("graph.neighbors", f"There are only {most} rows to choose neighbours from.")
        return self.graph.neighbors or min(_NEIGHBOURS, most)

    def load(self) -> tuple[Observations, Encoding]:
        (nodes, encoding), rows = self._all_rows, self.labelled
        kept: dict[str, Any] = {name: values[rows] for name in _PER_ROW if (values := getattr(nodes, name)) is not None}
        labels = nodes.labels and Categories(nodes.labels.names, nodes.labels.codes[rows])
        # Ids in `validation` go with a table's rows, but with the labels of arrays.
        in_table = self.spec.data.target is not None and len(rows) < nodes.x.shape[0]
        source_rows = rows if in_table else None
        x = np.empty((len(rows), 0))
        return replace(nodes, x=x, level_features={}, labels=labels, source_rows=source_rows, **kept), encoding

    @cached_property
    def target(self) -> Target:
        spec = self.spec.model_copy(update={"loss": LossName("squared")})
        return replace(read_target(spec, self.observations, target_field(spec.data, "data")), positive_class=None)

    def rows(self, observations: Observations, where: str) -> Rows:
        rows = super().rows(observations, where)
        return replace(rows, y=np.maximum(rows.y, 0)) if self.target.classes else rows

    @cached_property
    def has_lone_label(self) -> bool:
        codes = np.zeros(len(self.weights), np.int64) if self.class_codes is None else self.class_codes
        return bool(np.bincount(codes[self.weights > 0]).min() == 1)

    @property
    def default_validation(self) -> str:  # type: ignore[override]
        return "none" if self.has_lone_label and self.spec.validation is None else "kfold"

    @cached_property
    def arguments(self) -> dict[str, Any]:
        edges = self.node_count * (self.neighbours or 0) if self.graph.edges is None else len(self.graph.edges)
        return {"nodes": self.node_count, "edges": edges, "paths": self.folds.count + self.folds.inner_count()}

    @property
    def standardize(self) -> bool:
        return self.spec.standardize is not False

    def penalty(self) -> Laplacian:
        space = None
        if self.neighbours:
            levels = [feature for features in self.nodes.level_features.values() for feature in features]
            space = Space.of_rows(self.nodes.x, self.neighbours, self.standardize, levels)
        penalty: Laplacian = resolve_name(self.method.build)(self.node_count, self.labelled, self.graph.edges, space)
        return penalty

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | {
            "graph": GraphOptions(neighbors=self.neighbours),
            "standardize": self.standardize if self.has_features else None,
        }

    # The result.

    def model_fields(self, fit: Fit) -> dict[str, Any]:
        fields, values = super().model_fields(fit) if self.has_features else {}, fit.model.coefficients[0]
        if (classes := self.target.classes) is None:
            return fields | {"fitted": values[0].tolist()}
        shares = values / values.sum(axis=0)
        labels = [classes[code] for code in shares.argmax(axis=0).tolist()]
        return fields | {"fitted_labels": labels, "fitted_probabilities": shares.T.tolist()}

    def warnings(self, fit: Fit) -> list[Notice]:
        notices = super().warnings(fit)
        if count := len(fit.solution.details["unreachable_nodes"]):
            given = "the classes' shares" if self.target.classes else "the labels' mean"
            message = f"No label reaches {count:,} of the nodes, so they have {given}. `unreachable_nodes` lists them."
            notices.append(Notice("unreachable_nodes", message))
        if self.default_validation == "none":
            message = "There is no held-out error, since hiding the only label (of a class) would leave none to learn."
            notices.append(Notice("not_validated", message))
        return notices

    def grid_warnings(self, fit: Fit, empty: bool) -> list[Notice]:
        # Where the labels of each component agree, every lambda gives the same fit.
        return super().grid_warnings(fit, empty) if fit.solution.details["roughness"] else []


FAMILY = Graphs
