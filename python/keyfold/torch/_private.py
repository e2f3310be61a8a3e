"""Every private name of PyTorch's that keyfold uses. A missing one says so when it is used."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad


def _find(path: str, use: Callable[..., Any] | None = None) -> Any:
    """Return the function of that name, or `use` if it is given and the name exists."""
    try:
        found = operator.attrgetter(path)(torch)
    except AttributeError:

        def refuse(*_arguments: Any) -> NoReturn:
            raise ImportError(
                f"keyfold needs torch.{path}, which PyTorch {torch.__version__} does not have;"
                " install a newer keyfold, or the PyTorch that keyfold's docs/torch.md names"
            )

        return refuse
    return use or found


# The benchmarks export loops with these two.
script = _find("jit._script.script")
scan = _find("_higher_order_ops.scan")

is_any_autocast_enabled = _find("_C._is_any_autocast_enabled")
count_dispatch_modes = _find("_C._len_torch_dispatch_stack")
are_transforms_active = _find("_C._are_functorch_transforms_active")
without_transforms = _find("_C._DisableFuncTorch")
is_jit_tracing = _find("_C._is_tracing")
is_in_forward_mode = _find(
    "autograd.forward_ad._current_level", lambda: forward_ad._current_level >= 0
)
is_forward_grad_enabled = _find("_C._is_fwd_grad_enabled")
has_storage = _find("_C._has_storage")
is_zero_tensor = _find("Tensor._is_zerotensor")
check = _find("_check")
assert_on_device = _find("_assert_async")
sparse_indices = _find("Tensor._indices")
sparse_values = _find("Tensor._values")
destroy_library = _find("library.Library._destroy")
get_schema = _find("_C._get_schema")
set_forward_grad_enabled = _find("autograd.forward_ad._set_fwd_grad_enabled")
unpack_dual = _find("_unpack_dual")
below_autograd = _find("_C._AutoDispatchBelowAutograd")
after_autograd_keys = _find("_C._after_autograd_keyset")
one_level_at_a_time = _find("_functorch.utils.enable_single_level_autograd_function")
is_profiling = _find("_C._autograd._profiler_enabled")
single_level_function = _find(
    "autograd.function._SingleLevelFunction", lambda: torch.autograd.function._SingleLevelFunction
)
register_pytree_node = _find("utils._pytree.register_pytree_node")
sequence_key = _find("utils._pytree.SequenceKey")
is_fake = _find("_subclasses.fake_tensor.is_fake")
DispatchMode = _find("utils._python_dispatch.TorchDispatchMode")
is_mutating = _find("_ops.OpOverload", lambda op: op._schema.is_mutable)
call_outlined = _find("_higher_order_ops.wrap.dynamo_bypassing_wrapper")
pinned_value = _find("SymInt", lambda length: length.node.maybe_as_int())
active_transforms = _find(
    "_C._functorch.get_interpreter_stack",
    lambda: {each.key().name for each in torch._C._functorch.get_interpreter_stack() or ()},
)
unwrap_if_dead = _find("_C._functorch.unwrap_if_dead")
present_value = _find("SymInt", lambda length: length.node.hint)
