"""Small data for the examples."""

from typing import Any

X = [[1, 2, 0], [2, 1, 1], [3, 5, 0], [4, 3, 1], [5, 4, 1], [6, 8, 0], [7, 6, 0], [8, 7, 1], [9, 9, 1], [10, 8, 0]]
Y = [2.1, 4.2, 5.8, 8.3, 9.9, 12.2, 13.8, 16.1, 18.3, 19.7]
NUMBERS = {"x": X, "y": Y}
CLASSES = {"x": X, "labels": ["no", "no", "yes", "no", "no", "yes", "no", "yes", "yes", "yes"]}


def example(summary: str, **request: Any) -> dict[str, Any]:
    """Write `strength` for `lambda`, which Python reserves."""
    return {
        "summary": summary,
        "value": {"lambda" if name == "strength" else name: value for name, value in request.items()},
    }
