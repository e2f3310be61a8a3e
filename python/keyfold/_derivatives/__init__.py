"""Each operator's derivatives, in reverse and forward mode, written once for all frameworks.

A rule uses only keyfold's operators and elementwise arithmetic, both through a framework's Toolkit.
So every framework gets the same bits, and can differentiate the rule again.
"""

from . import cumulative_rules, linear, scatter_rules, segment_rules
from .toolkit import OPAQUE_STEPS, Rule, Toolkit

__all__ = ["OPAQUE_STEPS", "RULES", "Rule", "Toolkit"]

RULES: dict[str, Rule] = {
    **segment_rules.RULES,
    **scatter_rules.RULES,
    **cumulative_rules.RULES,
    **linear.RULES,
}
"""By the name of the operator in toolkit.Operators."""
