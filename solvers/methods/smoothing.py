from solvers.methods.base import Method

METHODS: list[Method] = []
