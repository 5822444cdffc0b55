#!/usr/bin/env bash
# Builds the image $1, and runs `make JOBS=$3 $2` in it as the caller. The host needs no Python, and bash 3.2 is enough.
set -euo pipefail
image=$1 target=$2 jobs=$3 project=$(pwd -P)
command -v docker > /dev/null || { echo "Error: docker is not installed; install it, or run \`make $target\`" >&2; exit 1; }
docker build --tag "$image" .

export HF_HOME=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}
# Ctrl-C must reach the stage too, and not only make.
options=(--rm --init --env TINI_KILL_PROCESS_GROUP=1 --user "$(id -u):$(id -g)" --workdir "$project")
for group in $(id -G); do options+=(--group-add "$group"); done
# Only names go on the command line, which every user of the machine can read. Docker looks the values up.
for name in $(compgen -e); do
    case $name in
        CTRLCOT_VENV) ;;
        CTRLCOT_* | HF_* | VLLM_* | NCCL_* | OMP_NUM_THREADS | OPENAI_ORG_ID | OPENAI_PROJECT_ID | \
            *_proxy | *_PROXY | SSL_CERT_FILE | REQUESTS_CA_BUNDLE) options+=(--env "$name") ;;
    esac
done

# Docker reads a mount as a line of CSV, so quotes keep any path whole.
quote='"'
bind() { needs+=(--mount "type=bind,\"source=${1//$quote/$quote$quote}\",\"target=${2//$quote/$quote$quote}\"${3:-}"); }

# The image reads the params, and says what they need. A new mount can show links that lead further, so it is asked
# until its answer stays the same. The project keeps its own path, so that relative paths and links mean the same.
answer=$(mktemp)
trap 'rm -f "$answer"' EXIT
repository=$(git rev-parse --git-common-dir)
needs=() before=
bind "$project" "$project"
while [ "${needs[*]}" != "$before" ]; do
    before=${needs[*]}
    docker run "${options[@]}" "${needs[@]}" "$image" python3 scripts/docker_needs.py "$repository" "${EXPERIMENT:-}" > "$answer"
    needs=() EXPERIMENT=
    bind "$project" "$project"
    while IFS= read -r -d '' kind && IFS= read -r -d '' value && IFS= read -r -d '' place; do
        case $kind in
            read) if [ -e "$value" ]; then bind "$(realpath -- "$value")" "$place" ,readonly; fi ;;
            write) mkdir -p -- "$value"; bind "$(realpath -- "$value")" "$place" ;;
            *) needs+=("$kind" "$value") ;;
        esac
    done < "$answer"
done

# The container numbers its GPUs from 0, so the choice is given to Docker and the variable stays outside.
gpus=${CUDA_VISIBLE_DEVICES-all}
if [ -z "$gpus" ] || [ "$gpus" = -1 ] || ! command -v nvidia-smi > /dev/null; then
    echo "No GPU is visible, so the image runs on the CPU." >&2
    options+=(--env CUDA_VISIBLE_DEVICES=)
elif [ "$gpus" = all ]; then
    options+=(--gpus all)
else
    options+=(--gpus "\"device=${gpus// /}\"")
fi

docker run "${options[@]}" "${needs[@]}" --ipc host "$image" make "JOBS=$jobs" "$target"
