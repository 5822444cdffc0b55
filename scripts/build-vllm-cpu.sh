#!/usr/bin/env bash
# Builds the image's vLLM for the CPU into the prefix $1, at the versions in requirements/paper.lock.
# Needs micromamba and a C++ compiler. vLLM's wheels are for CUDA only, and its CPU build links
# against a CPU build of PyTorch, which conda-forge has.
set -euo pipefail
prefix=$(realpath -m "$1")
locked() { sed -n "s/^$1==\([^ ]*\).*/\1/p" requirements/paper.lock; }
vllm=$(locked vllm)

micromamba create -q -y -p "$prefix" -c conda-forge python=3.11 pip libnuma \
    "pytorch=$(locked torch)=cpu*" "torchvision=$(locked torchvision)=cpu*" "numpy=$(locked numpy)"
export PATH="$prefix/bin:$PATH"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
grep -vE '^(torch|torchvision|sympy|setuptools)==' requirements/paper.lock > "$work/constraints.txt"
install() { scripts/uv pip install -q --compile-bytecode --python "$prefix/bin/python" -c "$work/constraints.txt" "$@"; }

install 'cmake<4' ninja 'setuptools<78' setuptools-scm wheel jinja2 packaging
VLLM_TARGET_DEVICE=cpu VLLM_CPU_DISABLE_AVX512=true SETUPTOOLS_SCM_PRETEND_VERSION=$vllm \
    LIBRARY_PATH="$prefix/lib" CPATH="$prefix/include" \
    install --no-config --no-build-isolation --no-binary vllm "vllm==$vllm"
install --no-config -e '.[dev]'
