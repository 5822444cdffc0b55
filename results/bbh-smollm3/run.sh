#!/bin/sh
# Teach SmolLM3 to think less on BIG-Bench Hard's Boolean expressions, at a size that two cores can finish.
# Usage, with the environment activated: run.sh BBH_FILE NEW_FOLDER
set -eu
model=HuggingFaceTB/SmolLM3-3B
mkdir "$2"
grep '"task": "boolean_expressions"' "$1" > "$2/boolean.jsonl"
cd "$2"
ctrlcot init . --model $model --train boolean.jsonl --thinking --cap 1536

python - <<'END'
from pathlib import Path

from ruamel.yaml import YAML

yaml, file = YAML(), Path("params.yaml")
params = yaml.load(file)
experiment = params["experiment"]
run = experiment["runs"]["mine"]
for dataset in (run["dataset"], experiment["lpd"]["dataset"]):
    dataset.update(train_size=16, validation_size=1, test_size=32)
run.update(ratios=[0.6, 1.0], bfr_budgets=[30, 100])
run["recipe"]["epochs"] = 2
experiment["lpd"]["samples"] = 8
yaml.dump(params, file)
END

make train
ctrlcot export mine budget-free
ctrlcot export mine budgeted --budgeted

head -24 artifacts/data/mine/test.jsonl > test.jsonl
solve() {
  name=$1 && shift
  ctrlcot solve --file test.jsonl --max-new-tokens 1024 -o "$name.jsonl" "$@"
}
solve budget-free --model budget-free
solve budget-100 --model budgeted --budget 100
solve before --model $model --thinking
ctrlcot score before.jsonl budget-free.jsonl budget-100.jsonl --against before.jsonl | tee table.md
