#!/usr/bin/env bash
# Builds build/gpu-bundle: keyfold, its GPU tests and their script, for a machine that has Python
# and NumPy but no network, compiler or Highway. The arguments are pip's.
set -euo pipefail
cd "$(dirname "$0")/.."
bundle=build/gpu-bundle
most_mib=60

python=${BUNDLE_PYTHON:-python}
version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
tools=build/bundle-tools-$version
[[ -d $tools ]] || "$python" -m venv "$tools"
"$tools/bin/pip" install -q 'pip>=25.1'
"$tools/bin/pip" install -q --group build

if [[ ${PORTABLE_TOOLS:-} ]]; then
  # The system's GoogleTest needs its newer glibc, so its source is built with these compilers.
  export GTest_ROOT=$PORTABLE_TOOLS/gtest
  cmake -S /usr/src/googletest -B "$GTest_ROOT/build" -G Ninja --log-level=WARNING \
    -DBUILD_GMOCK=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON --install-prefix "$GTest_ROOT"
  cmake --build "$GTest_ROOT/build" --target install >/dev/null
fi

rm -rf $bundle
mkdir -p $bundle/bin
install() {
  "$tools/bin/pip" install -q --no-compile --target $bundle/site "$@"
  rm -rf $bundle/site/bin
}
install --no-deps --no-build-isolation -Cbuild-dir=build/bundle \
  -Ccmake.define.KEYFOLD_{TESTS=ON,CUDA=ON,ONNX=OFF,XLA=ON} \
  -Cbuild.targets={_core,keyfold_xla,keyfold_gpu_tests,keyfold_simulated_tests,keyfold_simulated} "$@" .
install hypothesis pytest tqdm
install --no-deps ml_dtypes

cp build/bundle/tests/cuda/{keyfold_gpu_tests,keyfold_simulated_tests,libkeyfold_simulated.so} \
  $bundle/bin
strip --strip-unneeded $bundle/bin/* $bundle/site/ml_dtypes/*.so
tar -czf $bundle/bin.tar.gz --remove-files -C $bundle bin  # They are half of the bundle.
tar -c --exclude=__pycache__ pyproject.toml tests/python | tar -x -C $bundle
cp scripts/gpu-host.sh $bundle/run
echo "$version" >$bundle/python-version

mib=$(du -sm --apparent-size $bundle | cut -f1)
echo "$bundle holds $mib MiB. Copy it to a GPU host with Python $version, and start its run."
((mib < most_mib)) || { echo "That is not under $most_mib MiB." && exit 1; }
