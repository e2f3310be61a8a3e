import json
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import helper, numpy_helper

import keyfold as kf
from keyfold._cli import main

TENSORS = {
    "layer.weight": np.random.default_rng(0).normal(size=(40, 3, 50)).astype("float32"),
    "größe": np.array([3, -1], "int8"),
    "scalar": np.array(2.5),
    "empty": np.zeros((2, 0), "float16"),
}
NARROW = {
    name: np.linspace(-2, 2, 1200).astype(getattr(ml_dtypes, name))
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2")
}


def onnx_model(tensors, nodes=(), **parts):
    initializers = [numpy_helper.from_array(array, name) for name, array in tensors.items()]
    return helper.make_model(helper.make_graph(nodes, "graph", [], [], initializers, **parts))


WRITERS = {
    "npy": lambda path, tensors: np.save(path, tensors["layer.weight"]),
    "npz": lambda path, tensors: np.savez_compressed(path, **tensors),
    "safetensors": lambda path, tensors: safetensors.numpy.save_file(tensors, path),
    "onnx": lambda path, tensors: onnx.save(onnx_model(tensors), path),
}


@pytest.fixture
def write(tmp_path):
    def write(suffix, tensors=TENSORS):
        path = tmp_path / f"file.{suffix}"
        WRITERS[suffix](path, tensors)
        return path

    return write


@pytest.fixture
def run(capsys):
    def run(*arguments, code=0):
        try:
            actual = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            actual = exit.code
        out, err = capsys.readouterr()
        assert actual == code, err
        assert (err if code == 0 else out) == ""
        assert code != 1 or err.count("\n") == 1
        return (err or out).removesuffix("\n")

    return run


def test_usage(run):
    assert run("--version") == f"keyfold {kf.__version__}"
    assert "show" in run("--help")
    assert "--sci-mode" in run("show", "--help")
    assert "required" in run(code=2)
    assert "invalid choice" in run("frobnicate", code=2)
    assert "--precision: precision is -1" in run("show", "a.npy", "--precision=-1", code=2)


def test_info(run):
    assert json.loads(run("info", "--json")) == kf.info()
    assert f"isa      {kf.info()['isa']}" in run("info")


@pytest.mark.parametrize("suffix", ["npz", "safetensors", "onnx"])
def test_lists_and_prints(run, write, suffix):
    tensors = TENSORS if suffix == "npz" else {**TENSORS, **NARROW}
    path = write(suffix, tensors)
    listed = sorted(line.split(maxsplit=2) for line in run("show", path).splitlines())
    assert listed == sorted([n, x.dtype.name, str(list(x.shape))] for n, x in tensors.items())
    for name, array in tensors.items():
        assert run("show", path, name) == kf.to_string(array)
        for edgeitems in (0, 1):
            flags = ["--precision=2", "--threshold=1", "--linewidth=30", "--sci-mode"]
            with kf.printoptions(2, 1, edgeitems, True, 30):
                expected = kf.to_string(array)
            assert run("show", path, name, *flags, "--edgeitems", edgeitems) == expected
    assert "did you mean 'layer.weight'?" in run("show", path, "layer.wieght", code=1)


def test_npy(run, tmp_path):
    weight = TENSORS["layer.weight"]
    for array in (*TENSORS.values(), np.asfortranarray(weight), weight.astype(">f4")):
        np.save(tmp_path / "a.npy", array)
        assert run("show", tmp_path / "a.npy") == kf.to_string(array)


@pytest.mark.parametrize("suffix", ["npy", "safetensors"])
def test_summary_does_not_load_the_tensor(run, write, suffix):
    path = write(suffix, {"layer.weight": np.zeros((2000, 2000), "float32")})
    tracemalloc.start()
    text = run("show", path, "file" if suffix == "npy" else "layer.weight")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "shape=[2000, 2000]" in text
    assert peak < 10**6


def test_onnx_constants_subgraphs_sparse_and_external_data(run, tmp_path):
    constant = helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(np.arange(3)))
    branch = onnx_model({"w": np.ones(1)}).graph
    choice = helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)
    values, positions = numpy_helper.from_array(np.ones(2), "s"), np.array([1, 5])
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(positions), [2, 3])
    weight = TENSORS["layer.weight"]
    model = onnx_model({"w": weight}, [constant, choice], sparse_initializer=[sparse])
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights")
    assert run("show", path, "w") == kf.to_string(weight)
    assert run("show", path, "c") == kf.to_string(np.arange(3))
    assert run("show", path, "y/then_branch/w") == kf.to_string(np.ones(1))
    assert run("show", path, "s") == repr(kf.COO([[0, 1], [1, 2]], np.ones(2), (2, 3)))
    (tmp_path / "weights").unlink()
    assert len(run("show", path).splitlines()) == 5
    assert "weights" in run("show", path, "w", code=1)


def test_every_form_of_constant(run, tmp_path):
    forms = {
        **{"value_float": np.float32(0.5), "value_floats": np.float32([1, 2.5])},
        **{"value_int": np.int64(-3), "value_ints": np.int64([4, 2**40])},
    }
    nodes = [helper.make_node("Constant", [], [n], **{n: v.tolist()}) for n, v in forms.items()]
    nibbles = helper.make_tensor("", onnx.TensorProto.INT4, [3], [-8, 0, 7])
    others = [
        helper.make_node("Constant", [], ["word"], value_string="größe\x1b"),
        helper.make_node("Constant", [], ["words"], value_strings=["a", "b"]),
        helper.make_node("Constant", [], ["nibbles"], value=nibbles),
    ]
    model = onnx_model({}, nodes + others)
    model.functions.append(helper.make_function("own", "f", [], [], nodes, []))
    onnx.save(model, path := tmp_path / "model.onnx")
    for name, value in forms.items():
        assert run("show", path, name) == run("show", path, f"own:f/{name}") == kf.to_string(value)
    assert run("show", path, "word").endswith(r"'größe\x1b')")
    assert run("show", path, "words") == "Tensor(shape=[2], dtype=string,\n       ['a', 'b'])"
    assert run("show", path, "nibbles") == kf.to_string(np.int8([-8, 0, 7])).replace("int8", "int4")


def test_a_download_caches_links_are_followed(run, tmp_path):
    snapshot, blobs, weight = tmp_path / "snapshot", tmp_path / "blobs", TENSORS["layer.weight"]
    snapshot.mkdir(), blobs.mkdir()
    path = snapshot / "model.onnx"
    onnx.save(onnx_model({"w": weight}), path, save_as_external_data=True, location="weights")
    for number, file in enumerate((path, snapshot / "weights")):
        file.rename(blobs / str(number))
        file.symlink_to(f"../blobs/{number}")
    assert run("show", path, "w") == kf.to_string(weight)
    (blobs / "1").rename(tmp_path / "elsewhere")
    (blobs / "1").symlink_to("../elsewhere")
    assert "symbolic link" in run("show", path, "w", code=1)


def test_a_whole_file_is_not_called_truncated(run, tmp_path):
    for array, cause in ((np.array([None]), "Python objects"), (np.array(["a"]), "str")):
        np.save(tmp_path / "a.npy", array)
        message = run("show", tmp_path / "a.npy", code=1)
        assert cause in message and "is truncated" not in message


@pytest.mark.parametrize("suffix", WRITERS)
def test_broken_files(run, write, suffix):
    path = write(suffix)
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:9], b"", b"<html>Not found</html>\n"):
        path.write_bytes(content)
        assert f"{path} is truncated, or not a readable .{suffix} file" in run("show", path, code=1)
    path.unlink()
    assert run("show", path, code=1) == f"keyfold show: {path}: No such file or directory"


def test_other_paths(run, tmp_path):
    (tmp_path / "model.pt").write_bytes(b"x")
    assert "must end in one of .npy" in run("show", tmp_path / "model.pt", code=1)
    assert "Is a directory" in run("show", tmp_path, code=1)


class Announces:
    def __reduce__(self):
        return print, ("unpickled",)


def test_never_unpickles(run, tmp_path):
    objects = np.array([Announces()])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", objects=objects)
    assert "Python objects" in run("show", tmp_path / "a.npy", code=1)
    assert "Object arrays" in run("show", tmp_path / "a.npz", "objects", code=1)


def test_names_cannot_drive_the_terminal(run, write):
    assert run("show", write("npz", {"a\x1b[2J\n": np.ones(1)})) == r"'a\x1b[2J\n'  float64  [1]"


@pytest.mark.parametrize("package", ["safetensors", "onnx"])
def test_missing_package(run, write, monkeypatch, package):
    path = write(package)
    monkeypatch.setitem(sys.modules, package, None)
    assert f"pip install {package}" in run("show", path, code=1)


def test_closed_pipe_ends_quietly(write):
    path = write("npy", {"layer.weight": np.zeros(10**5)})
    command = [sys.executable, "-m", "keyfold", "show", path, "--threshold=1000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline().startswith(b"Tensor(shape=[100000]")
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)
