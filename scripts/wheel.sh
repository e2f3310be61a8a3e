#!/usr/bin/env bash
# Builds an sdist, and from it self-contained wheels, into dist/. Then tries each wheel in a new
# environment outside the checkout. The arguments are pip's.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -rf dist build/sdist
mkdir -p build/sdist
python -m build --sdist --no-isolation . >/dev/null
tar -xzf dist/*.tar.gz -C build/sdist --strip-components=1
python scripts/licences.py build/sdist

pythons=("$(command -v python)") platform=()
if [[ ${PORTABLE_TOOLS:-} ]]; then
  pythons=() platform=(--plat manylinux_2_28_x86_64 --only-plat)
  # Python has the stable ABI that the bindings need from 3.12 on, so that wheel serves later ones.
  for version in ${WHEEL_PYTHONS:-3.11 3.12}; do
    folder=$PWD/build/python-$version
    [[ -d $folder ]] ||
      micromamba create -q -y -p "$folder" --override-channels -c conda-forge "python=$version" 'pip>=25.1'
    "$folder/bin/python" -m pip install -q --root-user-action=ignore --group build
    pythons+=("$folder/bin/python")
  done
fi

for python in "${pythons[@]}"; do
  rm -rf build/sdist/{raw,repaired,build}
  CCACHE_BASEDIR=$PWD/build/sdist "$python" -m pip wheel -q --no-deps --no-build-isolation \
    -w build/sdist/raw -Cbuild-dir=build/dev -Cwheel.py-api=cp312 \
    -Ccmake.define.KEYFOLD_{ONNX,XLA}=ON "$@" build/sdist
  # A private copy of libgomp would be a second thread pool beside PyTorch's.
  auditwheel repair --exclude libgomp.so.1 "${platform[@]}" -w build/sdist/repaired \
    build/sdist/raw/*.whl 2>build/sdist/audit.log || { cat build/sdist/audit.log; exit 1; }
  if objdump -T build/sdist/build/dev/*.so | grep -E 'G?OMP_[5-9]'; then
    echo "These need a newer libgomp than RHEL 8's" && exit 1
  fi
  PYTHON=$python scripts/try-install.sh "$PWD"/build/sdist/repaired/*.whl | tee build/sdist/tried.log
  if [[ ${CUDACXX:-} ]] && grep -q "^cuda .* for sm_" build/sdist/tried.log; then
    release=$("$CUDACXX" --version | grep -oP 'release \K[0-9.]+')
    grep -q "^cuda  *$release for" build/sdist/tried.log ||
      { echo "The wheel's CUDA runtime is not that of its compiler, $release"; exit 1; }
  fi
  mv build/sdist/repaired/*.whl dist
done
ls -lh dist
