"""From a fit request to the solvers' terms, and from their answer back."""
