#!/usr/bin/env bash
# Runs a command with conda-forge's compilers. What they build runs on glibc from 2.28 on, and on
# drivers from 525 on, where CUDA 13 needs 580.
set -euo pipefail
tools=$(cd "$(dirname "$0")/.." && pwd)/build/portable
conda=(-q -y --override-channels -c conda-forge -p "$tools")

if [[ ! -e $tools/highway ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed, so this build is for machines like this one only"
    exec "$@"
  fi
  echo "Installing GCC 12, glibc 2.28 and CUDA 12.9 from conda-forge into build/portable"
  micromamba create "${conda[@]}" gxx_impl_linux-64=12 sysroot_linux-64=2.28 \
    cuda-version=12.9 cuda-nvcc-impl cuda-cudart-static
  micromamba install "${conda[@]}" --no-deps 'onnxruntime-cpp=1.20.1=*cpu'
  # The rest of the system's headers are those of a newer glibc.
  mkdir "$tools/highway"
  ln -s /usr/include/hwy "$tools/highway"
fi

export PORTABLE_TOOLS=$tools CUDACXX=$tools/bin/nvcc CXX=$tools/bin/x86_64-conda-linux-gnu-g++
export CUDAHOSTCXX=$CXX HIGHWAY_INCLUDE_DIR=$tools/highway
export ONNXRUNTIME_INCLUDE_DIR=$tools/include/onnxruntime/core/session
# An old system's libstdc++ lacks parts of C++20.
export LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,libstdc++.a"
exec "$@"
