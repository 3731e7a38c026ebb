#!/bin/sh
# Installs gemm-tuner into .venv, and a CPU OpenCL runtime if no device works.
# A Mali counts even without an ICD file. A PC that only tunes phones can use pip alone.
# Usage: ./setup.sh [EXTRAS], such as ./setup.sh onnx,tflite
set -eu
cd "$(dirname "$0")"

[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}"

has_device() { .venv/bin/gemm-tuner devices >/dev/null 2>&1; }

install_pocl() {
    command -v apt-get >/dev/null || return 1
    [ "$(id -u)" = 0 ] && as_root="" || as_root=sudo
    echo "No OpenCL device works, so installing PoCL, which runs on the CPU." >&2
    $as_root apt-get update -qq && $as_root apt-get install -y -qq pocl-opencl-icd >/dev/null
}

# Needs no root. PyOpenCL's own loader also looks for drivers in its .libs folder.
install_intel_runtime() {
    [ "$(uname -m)" = x86_64 ] || return 1
    echo "Installing Intel's CPU OpenCL runtime (800 MB) into .venv." >&2
    .venv/bin/pip install --quiet --disable-pip-version-check intel-opencl-rt intel-cmplr-lib-rt
    for libs in .venv/lib/python3*/site-packages/pyopencl/.libs; do
        echo "$PWD/.venv/lib/libintelocl.so" >"$libs/intel-cpu.icd"
    done
}

has_device || { install_pocl && has_device; } || install_intel_runtime || true
.venv/bin/gemm-tuner devices
