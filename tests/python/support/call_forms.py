"""Calls that a fused body may make, as expressions, for comparing with the library itself.

`x` and `y` are traced matrices of shape (3, 4), `s` is a traced value without axes, and `w` is a
matrix of that shape from outside the body.
"""

OPERANDS = [
    *[("x", "y"), ("x", "w"), ("w", "x"), ("x", "s"), ("s", "x"), ("s", "y[0, 0]")],
    *[("x", "2"), ("2", "x"), ("x", "0.3"), ("0.3", "x"), ("x", "True"), ("x", "0")],
    *[("x", "np.float64(2)"), ("np.float32(0.5)", "x"), ("np.int64(1)", "x")],
]
SYMBOLS = ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "==", "!=", "<", "<=", ">", ">="]

OPERATORS = [
    *[f"{a} {symbol} {b}" for symbol in SYMBOLS for a, b in OPERANDS],
    *["-x", "+x", "abs(x)", "~x", "x ** 0.5", "x ** -1.0", "x ** 3", "x ** 1", "x ** 2.0"],
    *["x < 300", "x == -1000", "x @ y.T", "w @ x.mT", "x[0] @ y[1]", "(x * 0.5) * y", "x.T"],
    *["x[1]", "x[-1, 2]", "x[..., 1:]", "x[None, :, ::2]", "x[np.int64(1)]", "x[()]", "x[5:]"],
    *["x * len(x)", "x * x.ndim", "x * x.shape[1]", "sum(x)", "tuple(x)"],
]

ARRAY_METHODS = [
    *[
        f"x.{name}({arguments})"
        for name in ("sum", "mean", "min", "max", "any", "all")
        for arguments in ("", "0", "axis=-1", "(0, 1)", "()", "None", "1, keepdims=True")
    ],
    *["s.sum()", "x.sum(0, 'float32')", "x.mean(dtype='float32')", "(x * 0.5).sum() * y"],
    *["x.clip(0, 1)", "x.clip(min=0.5)", "x.clip(max=y)", "x.clip(y, 1)", "x.clip(1, 0)"],
    *["x.astype('int32')", "x.astype(y.dtype)", "x.astype(bool)", "x.astype(float)", "x.copy()"],
    *["x.dot(y.T)", "x[0].dot(w[1])", "x.dot(2)", "x.ravel()", "x.flatten()"],
    *["x.reshape(2, 6)", "x.reshape((-1, 2))", "x.reshape(-1)", "x.swapaxes(0, -1)", "x[::-1]"],
    *["x.transpose()", "x.transpose(0, 1)", "x.transpose(1, 0)", "x.transpose((1, 0))"],
    *["x[:1].squeeze()", "x[:1, :1].squeeze(1)", "x[None].squeeze(axis=0)", "x * x.size"],
]


def calls(prefix, names, *arguments):
    return [f"{prefix}{name}({each})" for name in names.split() for each in arguments]


_PAIRS = ["x, y", "x, 2", "w, x", "x, s", "x, 0.3"]
_BINARY = (
    "add subtract multiply divide floor_divide remainder minimum maximum logaddexp not_equal less"
    " less_equal greater greater_equal bitwise_and bitwise_or bitwise_xor logical_and logical_or"
    " logical_xor"
)
_UNARY = (
    "negative positive absolute sign square reciprocal sqrt floor ceil exp log log1p tanh isnan"
    " logical_not"
)

NUMPY_FUNCTIONS = [
    *calls("np.", f"{_UNARY} fabs invert ravel transpose squeeze copy flip", "x"),
    *calls("np.", f"{_BINARY} power equal", *_PAIRS, "0.3, x"),
    *calls("np.", "sum mean min max amin amax any all", "x", "x, 0", "a=x, axis=1, keepdims=True"),
    *calls("np.", "zeros_like ones_like", "x", "x, 'int8'", "x, dtype=y.dtype"),
    *calls("np.", "concatenate stack", "[x, y]", "(x, w), 1", "[x, y > 0, w], axis=-1"),
    *calls("np.", "matmul dot", "x, y.T", "w, x.T", "x[0], y[0]"),
    *calls("np.", "clip", "x, 0, 1", "x, None, y", "w, x, 1.5", "x, -1000, 1000", "x, min=0"),
    *calls("np.", "where", "x, y, w", "x > y, x, 0", "x > 0, 1, 0.5", "w > 0, s, y"),
    *calls("np.", "split", "x, 3", "x, [1, 3], axis=1"),
    *["np.full_like(x, 2.5)", "np.astype(x, 'float32')", "np.outer(x, y[0])", "np.flip(x, -1)"],
    *["np.reshape(x, (6, 2))", "np.swapaxes(x, 0, 1)", "np.expand_dims(x, (0, 2))"],
    *["np.broadcast_to(x[0], (2, 4))", "x * np.shape(x)[0] + np.ndim(x)", "special.expit(x)"],
]

_TORCH_UNARY = f"{_UNARY} neg abs bitwise_not rsqrt sigmoid relu clone detach ravel t"
_TORCH_BINARY = f"{_BINARY} sub mul div true_divide pow eq ne lt le gt ge"
_FOLDS = "sum mean amin amax any all"
_PICKS = "min max argmin argmax"
_EITHER_WAY = [
    (_TORCH_UNARY, ""),
    *[("flatten", each) for each in ("", "1", "0, 0", "start_dim=-2")],
    *[(_TORCH_BINARY, each) for each in ("y", "s", "w")],
    *[("add sub", each) for each in ("y, alpha=2", "other=0.3")],
    *[("mul div pow remainder eq gt", each) for each in ("2", "0.3")],
    *[("div", "y, rounding_mode='floor'"), ("pow", "exponent=y"), ("min max", "y")],
    *[
        (_FOLDS, each)
        for each in ("", "0", "dim=(0, 1)", "-1, True", "axis=1, keepdims=True", "()")
    ],
    *[(_PICKS, each) for each in ("", "0", "-1, True", "dim=1, keepdim=False")],
    ("sum mean", "0, dtype=torch.float64"),
    *[("clamp clip", each) for each in ("0, 1", "min=0.5", "max=y", "y, w", "None, 0", "1, 0")],
    *[("softmax", "-1"), ("softmax", "dim=0, dtype=torch.float64"), ("matmul mm", "y.T")],
    *[("mv", "y[0]"), ("masked_fill", "y > 0, 2"), ("transpose swapaxes", "0, 1")],
    *[("transpose", "1, 1"), ("transpose", "dim0=-1, dim1=0"), ("permute", "(1, 0)")],
    *[("reshape", "(2, -1)"), ("reshape", "shape=[12]"), ("broadcast_to", "(2, 3, 4)")],
    *[("squeeze unsqueeze unbind", each) for each in ("0", "dim=-1")],
    *[("split chunk", each) for each in ("2", "3, 1", "5, dim=-1")],
    *[("split", "[1, 0, 3], 1"), ("flip", "[0]"), ("flip", "dims=(0, -1)")],
    *[("narrow", "1, -3, 2"), ("select", "1, -1"), ("select", "dim=0, index=1")],
]

TORCH_CALLS = [
    *[
        form
        for names, rest in _EITHER_WAY
        for form in (*calls("x.", names, rest), *calls("torch.", names, f"x, {rest}"))
    ],
    *calls("w.", f"{_TORCH_BINARY} min max type_as view_as reshape_as expand_as to", "x"),
    *calls("torch.", _TORCH_UNARY, "input=x"),
    *calls("torch.", "cat concat concatenate stack", "[x, y]", "(w, x), 1", "tensors=[x, y > 0]"),
    *calls("torch.", "zeros_like ones_like", "x", "x, dtype=torch.int32"),
    *calls("torch.", "where", "x > y, x, y", "x > 0, s, w", "x > 0, 1, 0.5", "w > 0, x, 0.5"),
    *calls("x.", "half bfloat16 float double bool byte short int long contiguous", ""),
    *calls("x.", "to", "torch.float32", "y", "'cpu'", "x.device, torch.int32", "dtype=y.dtype"),
    *calls("x.", "view reshape", "2, 6", "(-1,)", "y.shape", "x.size(1), x.size(0)"),
    *calls("x.", "new_zeros new_ones", "2, 3", "(2,), dtype=torch.int32"),
    *calls("x[:1].", "expand", "3, -1", "(2, 3, 4)"),
    *calls("x[:1, None].", "squeeze", "", "1", "(0, 2)", "0, 1"),
    *calls("s.", f"{_FOLDS} {_PICKS} squeeze unsqueeze", "0"),
    *calls("F.", "relu silu softplus sigmoid tanh", "x", "x * 21"),
    *calls("F.", "softplus", "x, 2", "x, beta=0.5, threshold=0.5"),
    *calls("F.", "gelu", "x", "x * 3", "x, approximate='tanh'", "x * 3, approximate='tanh'"),
    *calls("F.", "layer_norm", "x, (4,)", "x, [4], y[0], w[1]", "w, x.shape, bias=x, eps=0.1"),
    *["torch.layer_norm(x, (4,), w[0], None, 0.5)", "torch.gru_cell(x, y[:, :1], w, y[:, 1:2])"],
    "torch.gru_cell(w, x[:, :1], y, w[:, :1], x[:, 1], y[:, 2])",
    "torch.lstm_cell(x, (y[:, :1], w[:, :1]), y.T @ w, x[:1].T, w[0], y[1])",
    *calls("F.", "linear", "x, w", "x, y, w[:, 0]", "w, weight=x, bias=None"),
    *["F.softmax(x, dim=1)", "F.dropout(x, 0.5, training=False)", "torch.nn.ReLU()(x)"],
    *["torch.special.expit(x)", "torch.full_like(x, 2)", "x.new_full((2,), 3)", "s.flatten()"],
    *["x.where(y > 0, w)", "w.where(x > 0, y)", "w.masked_fill(x > 0, s)", "x.permute(1, 0)"],
    *["x[0].dot(y[1])", "torch.outer(x[0], w[1])", "x[None].bmm(y.T[None])", "x.flip(0, 1)"],
    *["x - x.max(-1, keepdim=True)[0]", "x.min(0).values * y.max(0).indices", "x.detach() * x"],
    *["x * x.dim() * x.numel()", "x * x.is_floating_point()", "x.reshape(x.size())"],
    *["x + torch.ones(4, dtype=x.dtype, device=x.device)", "torch.no_grad()(torch.exp)(x) * x"],
    *["x * 70000.0 / 1e5", "x / torch.tensor(1e5)", "x * np.ones(4)"],
]
