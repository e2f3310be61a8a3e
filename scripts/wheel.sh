#!/usr/bin/env bash
# Builds an sdist, and from it a self-contained wheel, into dist/. Then runs the main job from that
# wheel in a new environment outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -rf dist build/sdist
mkdir -p build/sdist
python -m build --sdist --no-isolation . >/dev/null
tar -xzf dist/*.tar.gz -C build/sdist --strip-components=1
# The same relative paths as in build/dev let ccache reuse that build.
CCACHE_BASEDIR=$PWD/build/sdist pip wheel -q --no-deps --no-build-isolation -w build/sdist/raw \
  -Cbuild-dir=build/dev -Ccmake.define.KEYFOLD_XLA=ON "$@" build/sdist
# A private copy of libgomp would be a second thread pool beside PyTorch's.
auditwheel repair --exclude libgomp.so.1 -w dist build/sdist/raw/*.whl 2>build/sdist/audit.log ||
  { cat build/sdist/audit.log; exit 1; }

scripts/try-install.sh "$PWD"/dist/*.whl | tee build/sdist/tried.log
if [[ ${CUDACXX:-} ]] && grep -q "^cuda .* for sm_" build/sdist/tried.log; then
  release=$("$CUDACXX" --version | grep -oP 'release \K[0-9.]+')
  grep -q "^cuda  *$release for" build/sdist/tried.log ||
    { echo "The wheel's CUDA runtime is not that of its compiler, $release"; exit 1; }
fi
ls -lh dist
