"""Calls keyfold's handlers as XLA would, with the layouts of its C interface."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import keyfold as kf
from devices import address_of

LIBRARY = Path(kf._core.__file__).with_name("libkeyfold_xla.so")
_TYPES = {"int32": 4, "int64": 5, "float32": 11}
_SCALAR, _STRING, _METADATA, _FAILED = 3, 4, 1, 1


def _plain(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


def _sized(**fields):
    return _plain(struct_size=c_size_t, extension=c_void_p, **fields)


_Version = _sized(major=c_int, minor=c_int)
_Buffer = _sized(dtype=c_int, data=c_void_p, rank=c_int64, dims=POINTER(c_int64))
_Buffers = _sized(size=c_int64, types=c_void_p, buffers=POINTER(POINTER(_Buffer)))
_Text, _Scalar = _plain(text=c_char_p, size=c_size_t), _plain(dtype=c_int, value=POINTER(c_int64))
_Attributes = _sized(
    size=c_int64, types=POINTER(c_int), names=POINTER(POINTER(_Text)), values=POINTER(c_void_p)
)
_Api = _sized(version=_Version, internal=c_void_p, functions=c_void_p * 16)
_Frame = _sized(
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    args=_Buffers,
    rets=_Buffers,
    attrs=_Attributes,
)
_Metadata = _plain(struct_size=c_size_t, version=_Version, traits=c_int)
_Question = _plain(struct_size=c_size_t, type=c_int, next=c_void_p, metadata=POINTER(_Metadata))


def _array(element, items):
    return (element * len(items))(*items)


def _buffers(tensors):
    each = [
        _Buffer(0, None, _TYPES[x._dtype_name], address_of(x), x.ndim, _array(c_int64, x.shape))
        for x in tensors
    ]
    return _Buffers(
        0, None, len(each), None, _array(POINTER(_Buffer), [*map(ctypes.pointer, each)])
    )


def _text(text):
    return _Text(text.encode(), len(text))


def version_told_to(asking):
    """Return the version that the handler gives to XLA of that version, or to a nameless one."""
    metadata = _Metadata()
    question = _Question(0, _METADATA, None, ctypes.pointer(metadata))
    api = asking and ctypes.pointer(_Api(version=_Version(0, None, *asking)))
    frame = _Frame(extension=ctypes.addressof(question), api=api)
    ctypes.CDLL(LIBRARY).keyfold_xla_cuda(ctypes.byref(frame))
    return metadata.version.major, metadata.version.minor


class GpuRuntime:
    """It lends the default stream, and hands out the bytes of one tensor, each only once."""

    def __init__(self, size):
        self.heap = kf.Tensor.empty((size,), "uint8", "cuda")
        self.used, self.live, self.streams_lent, self.errors = 0, {}, 0, []
        served = {
            0: (self._create_error, _sized(message=c_char_p)),
            2: (lambda args: None, _sized()),
            4: (self._lend_stream, _sized(context=c_void_p, stream=c_void_p)),
            9: (
                self._allocate,
                _sized(context=c_void_p, size=c_size_t, alignment=c_size_t, data=c_void_p),
            ),
            10: (self._free, _sized(context=c_void_p, size=c_size_t, data=c_void_p)),
        }
        self._api, self._callbacks = _Api(), []
        for slot, (function, args) in served.items():
            kind = ctypes.CFUNCTYPE(c_void_p, POINTER(args))
            self._callbacks.append(kind(lambda given, function=function: function(given[0])))
            self._api.functions[slot] = ctypes.cast(self._callbacks[-1], c_void_p)

    def _create_error(self, args):
        self.errors.append(args.message.decode())
        return _FAILED

    def _lend_stream(self, args):
        self.streams_lent += 1

    def _allocate(self, args):
        if self.used + args.size > self.heap.size or args.alignment > 16:
            return _FAILED
        args.data = address_of(self.heap) + self.used
        self.live[args.data] = args.size
        self.used += -(-args.size // 256) * 256
        return None

    def _free(self, args):
        if self.live.get(args.data) == args.size:
            del self.live[args.data]

    def call(self, operator, result, **arguments):
        """Take keyfold's Tensors on the GPU, integers and strings."""
        arrays = {name: x for name, x in arguments.items() if isinstance(x, kf.Tensor)}
        given = {"operator": operator, "where": operator, "narrows": 0, **arguments}
        given |= {name: index for index, name in enumerate(arrays)}
        values = [
            _text(x) if isinstance(x, str) else _Scalar(_TYPES["int64"], ctypes.pointer(c_int64(x)))
            for x in given.values()
        ]
        attributes = _Attributes(
            size=len(given),
            types=_array(c_int, [_STRING if type(x) is _Text else _SCALAR for x in values]),
            names=_array(POINTER(_Text), [ctypes.pointer(_text(name)) for name in given]),
            values=_array(c_void_p, [*map(ctypes.addressof, values)]),
        )
        buffers = {"args": _buffers(arrays.values()), "rets": _buffers([result])}
        frame = _Frame(api=ctypes.pointer(self._api), attrs=attributes, **buffers)
        ctypes.CDLL(LIBRARY).keyfold_xla_cuda(ctypes.byref(frame))
        return result
