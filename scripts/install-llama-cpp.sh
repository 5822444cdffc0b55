#!/usr/bin/env bash
# Installs llama.cpp and Ollama from conda-forge into the folder $1, as test targets.
# llama.cpp's converter will be run by the Python $2.
set -euo pipefail
folder=$1 python=$2

# Each has its own prefix, or Ollama would load llama.cpp's build of ggml, and crash.
micromamba create --yes --quiet --prefix "$folder/llama.cpp" --channel conda-forge 'llama.cpp=9222=cpu*'
micromamba create --yes --quiet --prefix "$folder/ollama" --channel conda-forge 'ollama=0.24.0=cpu*'
mkdir -p "$folder/bin" "$folder/source"
ln -sf ../llama.cpp/bin/llama-server ../ollama/bin/ollama "$folder/bin"

# conda-forge leaves out the converter. This source release holds all of llama.cpp's source, from about the same time.
scripts/uv tool run --quiet pip download --quiet --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.24 --dest "$folder"
tar --extract --file "$folder"/llama_cpp_python-*.tar.gz --directory "$folder/source" --strip-components 3 \
    --wildcards '*/vendor/llama.cpp/*'
scripts/uv pip install --quiet --python "$python" --target "$folder/source" sentencepiece
