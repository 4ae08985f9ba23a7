"""Reads the result of examples/diabetes.json from standard input, and fails unless it is a good fit."""

import json
import platform
import sys

result = json.load(sys.stdin)
error, baseline = result["held_out"]["error"], result["held_out"]["baseline_error"]
assert result["diagnostics"]["converged"]
# A linear model explains about half of this table's variance.
assert 0.45 < error / baseline < 0.55
print(f"Python {platform.python_version()} fitted the example: held-out error {error:.0f}, baseline {baseline:.0f}.")
