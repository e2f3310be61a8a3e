"""The names of the standard operators that keyfold may take, and of its own domain."""

OPERATORS = (
    "CumSum",
    "GatherElements",
    "GatherND",
    "Loop",
    "Scan",
    "Scatter",
    "ScatterElements",
    "ScatterND",
)
DOMAIN = "keyfold"
