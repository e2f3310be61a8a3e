"""The arguments of the extension's operators, by the names that the derivative rules use.

`mask` is the user's `where`. That word is taken here, for the function that an error names.
"""

_SEGMENTS = "x ids num_segments"
_GAPS = "skipna mask"
_RUNS = "axis exclusive reverse segments decay dtype out initial by skipna"
SIGNATURES = {
    name: names.split()
    for name, names in {
        "segment_reduce": f"{_SEGMENTS} reduce axis rows weights fill dtype invalid out {_GAPS}",
        "segment_softmax": f"{_SEGMENTS} axis invalid",
        "segment_var": f"{_SEGMENTS} axis correction invalid {_GAPS}",
        "segment_std": f"{_SEGMENTS} axis correction invalid {_GAPS}",
        "unsorted_segment": _SEGMENTS,
        "sampled_dot": "a b a_rows b_rows invalid",
        "scatter_nd": "data indices updates reduce invalid out",
        "scatter_elements": "data indices updates reduce axis invalid out",
        "gather_nd": "data indices batch_dims invalid",
        "gather_elements": "data indices axis invalid",
        "int_bincount": "x low high dtype invalid",
        "bincount": "x weights minlength axis out",
        "cumulative": f"x reduce {_RUNS}",
        "cumsum": f"x {_RUNS}",
        "take": "values ids axis",
        "dot": "a a_ids b b_ids dtype",
        "locate": "indices limits scales position_scales",
    }.items()
}

VALUES = ("x", "weights", "a", "b", "data", "updates", "decay", "initial", "mask")
INDICES = ("ids", "rows", "a_rows", "b_rows", "indices", "segments", "by")


def operator_of(where: str) -> tuple[str, dict[str, str]]:
    """Return the name of a function's rule, and the arguments that its own name implies."""
    if where.startswith("unsorted_segment_"):
        return "unsorted_segment", {"reduce": where.rpartition("_")[2]}
    return ("cumulative", {"reduce": "sum"}) if where == "cumsum" else (where, {})
