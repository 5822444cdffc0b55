#!/usr/bin/env bash
# Installs the project into the environment $1. $2 is the stack, and $3 is 1 for vLLM.
set -euo pipefail
venv=$1 stack=$2 vllm=$3
python=$venv/bin/python3
if [ "$stack" = paper ]; then wanted=3.11; else wanted=$(cat .python-version); fi

# A later Python than the wanted one also serves the newest stack, though without vLLM.
serves() {
    "$1" -c 'import sys
have, wanted = sys.version_info[:2], tuple(map(int, sys.argv[1].split(".")))
sys.exit(have < wanted if sys.argv[2] == "newest" else have != wanted)' "$wanted" "$stack" 2> /dev/null
}

if ! serves "$python"; then
    # Only our own folders are made again. CTRLCOT_VENV may name one that holds other work.
    if [[ -e $venv && $venv != .venv* ]]; then
        echo "Error: the $stack stack needs Python $wanted, and $venv has another; set CTRLCOT_VENV to a new folder" >&2
        exit 1
    fi
    # uv finds the wanted Python or downloads it. Failing that, the user's own may do. It is asked for from
    # another folder, since pyenv would refuse a .python-version that it does not have.
    if ! scripts/uv venv --quiet --clear --python "$wanted" "$venv"; then
        own=$(cd / && python3 -c 'import sys; print(sys.executable)')
        serves "$own" || { echo "Error: the $stack stack needs Python $wanted; install it" >&2; exit 1; }
        echo "Python $wanted is not to be had, so $own is used." >&2
        scripts/uv venv --quiet --clear --python "$own" "$venv"
    fi
fi

if [ "$vllm" = 1 ] && ! "$python" -c "import sys; sys.exit(sys.version_info >= (3, 15))"; then
    echo "vLLM has no build for this Python, so ctrlcot's own engine will generate." >&2
    vllm=0
fi
if [ "$vllm" = 1 ]; then
    extras=dev,vllm lock=${stack/newest/vllm}
else
    extras=dev lock=$stack
    # A vLLM that stayed would not work with the PyTorch that comes now.
    scripts/uv pip uninstall --quiet --python "$python" vllm
fi
scripts/uv pip install --compile-bytecode --python "$python" --constraint "requirements/$lock.lock" -e ".[$extras]"
