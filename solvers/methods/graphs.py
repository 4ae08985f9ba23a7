"""Semi-supervised fits on a graph."""

from solvers.methods.base import Method, Route, Task

REDUCED = "graph_reduction"
_MOST_REDUCED_LABELS = 3000
# Solutions that a projected path typically keeps.
_BASIS = 14


def columns_at_once(nodes: int) -> int:
    return 8 if nodes <= 250_000 else 4


def route(task: Task) -> Route:
    """The task's rows are the labelled nodes. Its options count the graph's nodes and edges, and the folds' paths."""
    nodes, edges, paths, labels = (*(task.options[name] for name in ("nodes", "edges", "paths")), task.rows)
    algorithm = "solvers.graphs.propagation:Propagation"
    # In multiplications. A solve costs a sweep of the edges many times over, and some time in the interpreter.
    solve = 300 * (edges + 2 * nodes)
    reduction = labels * solve + paths * 2 * labels**3
    projection = paths * min(task.path_length, 8) * (task.outputs * solve + 2e7)
    scored = 8 * 3 * task.path_length * task.outputs * labels // max(min(paths, 10), 1)
    if labels <= _MOST_REDUCED_LABELS and reduction < projection:
        memory = 8 * 6 * (labels**2 + nodes * columns_at_once(nodes)) + scored
        return Route(REDUCED, algorithm, memory, 0, labels**3)
    memory = 8 * nodes * task.outputs * (8 + min(task.path_length, _BASIS)) + scored if paths else 0
    return Route("graph_multigrid", algorithm, memory, 0, 40 * edges * task.outputs)


METHODS = [
    Method(
        "laplacian",
        "Σ over edges of weight · (fᵢ − fⱼ)²",
        "A Gaussian field on the graph: joined nodes have like values.",
        "solvers.graphs.penalty:Laplacian",
        route,
        ("squared",),
        {"graph": None},
        family="graphs",
        fit_intercept=False,
        couples_outputs=True,
    ),
]
