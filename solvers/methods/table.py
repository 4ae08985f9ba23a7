"""Every penalty. Requests are checked against these rows, and /v1/methods lists them."""

from solvers.methods import elastic_net, graphs, smoothing, sparse_recovery, structured, tasks

METHODS = {
    method.name: method
    for area in (elastic_net, structured, sparse_recovery, smoothing, tasks, graphs)
    for method in area.METHODS
}
