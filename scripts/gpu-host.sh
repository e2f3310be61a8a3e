#!/usr/bin/env bash
# Tests and measures keyfold on this machine's GPU. `make gpu-bundle` installs this file as `run`.
set -euo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)

usage="usage: run [--simulated] [--results FOLDER] [PART...]

Each part is stopped before ten minutes, and writes PART.log. Without a name, all run.
  cpp            The C++ comparisons of the GPU with the CPU
  sanitizer      The same under compute-sanitizer, if it is installed
  digests        The pinned digests of results
  python         The operators' Python tests
  frameworks     Streams, graphs and memory with whichever of PyTorch, CuPy and JAX are installed
  bench-keyed    Sums, counts and graph products on the GPU; also writes bench-keyed.json
  bench-models   Scans and training on the GPU, likewise
  bench-threads  The CPU kernels from one thread to all cores, likewise
PYTHON names the interpreter (default: python3). --simulated tries the bundle without a GPU."
all_parts=(cpp sanitizer digests python frameworks bench-keyed bench-models bench-threads)

results=results simulated='' parts=()
while (($#)); do
  case $1 in
    --simulated) simulated=yes ;;
    --results) results=${2:?--results needs a folder} && shift ;;
    -h | --help) echo "$usage" && exit 0 ;;
    *)
      [[ " ${all_parts[*]} " == *" $1 "* ]] || { echo "$usage" >&2 && exit 2; }
      parts+=("$1")
      ;;
  esac
  shift
done
((${#parts[@]})) || parts=("${all_parts[@]}")
mkdir -p "$results"
results=$(cd "$results" && pwd)

cd "$bundle"
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
tar -xzf bin.tar.gz -C "$unpacked"
export PYTHONPATH=$bundle/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
export XLA_PYTHON_CLIENT_PREALLOCATE=false  # Or JAX leaves the others a quarter of the GPU.
python=("${PYTHON:-python3}") comparisons=$unpacked/bin/keyfold_gpu_tests
if [[ $simulated ]]; then
  python=(env LD_PRELOAD="$unpacked/bin/libkeyfold_simulated.so" "${python[@]}")
  comparisons=$unpacked/bin/keyfold_simulated_tests
fi

found=$("${python[@]}" -c 'import sysconfig; print(sysconfig.get_python_version())')
if [[ $found != "$(cat python-version)" ]]; then
  echo "This is Python $found, but the bundle is for $(cat python-version); set PYTHON." >&2
  exit 2
fi

skipped=77
# After an interrupt, pytest and the benchmarks still report what they have finished.
limited() { timeout --signal=INT --kill-after=20 550 "$@"; }
skip() { echo "$1" && return $skipped; }

# The tests skip themselves without a GPU, which must not pass for a success.
require_gpu() {
  "${python[@]}" -c 'import keyfold; print(keyfold.info()); keyfold._core.require_gpu(0)'
}

compare() {
  limited "$@" | tee "$results/.last" || return
  ! grep -q "no GPU: " "$results/.last"
}

run_pytest() { require_gpu && limited "${python[@]}" -m pytest -q -p no:cacheprovider "$@"; }

bench() {
  local part=$1
  shift
  limited "${python[@]}" -m keyfold bench --json "$results/$part.json" "$@"
}

bench_gpu() {
  [[ -z $simulated ]] || skip "A simulated GPU has no speed to measure." || return
  require_gpu && bench "$@" --device cuda --seconds 0.1
}

run_part() {
  case $1 in
    cpp) compare "$comparisons" ;;
    sanitizer)
      [[ -z $simulated ]] || skip "compute-sanitizer needs a real GPU." || return
      command -v compute-sanitizer || skip "compute-sanitizer is not on the PATH." || return
      compare compute-sanitizer --error-exitcode 1 "$comparisons"
      ;;
    digests) run_pytest tests/python/promise/test_digests.py ;;
    python)  # The other files have nothing for a GPU, and some need SciPy.
      mapfile -t files < <(grep -lE '[(,] ?ops[,)]|needs_gpu' tests/python/{arrays,operators,promise,scan}/*.py)
      run_pytest -k cuda "${files[@]}"
      ;;
    frameworks) run_pytest --ignore-glob='*/test_compiled_code.py' tests/python/gpu ;;
    bench-keyed) bench_gpu "$1" --suite keyed_gpu --suite products_gpu ;;
    bench-models) bench_gpu "$1" --suite={cumulative,scan,training,compiled} ;;
    bench-threads) bench "$1" --suite scaling --seconds 0.03 ;;
  esac
}

failed=0
for part in "${parts[@]}"; do
  started=$SECONDS status=0
  run_part "$part" >"$results/$part.log" 2>&1 || status=$?
  case $status in
    0) outcome=passed ;;
    "$skipped") outcome=skipped ;;
    124 | 137) outcome="ran out of time" failed=1 ;;
    *) outcome=FAILED failed=1 ;;
  esac
  ((status == 0)) || tail -n 20 "$results/$part.log"
  echo "== $part $outcome after $((SECONDS - started))s: $results/$part.log"
done
rm -f "$results/.last"
exit $failed
