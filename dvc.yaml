# The whole pipeline. A stage's script is stages/NAME.py, and its output is artifacts/NAME/RUN/.
# Each `deps` lists, line by line: the data read, the code particular to the stage, and the code common to all.
# tests/pipeline/test_declared.py checks that no stage reads anything else.

stages:

  # ---- Inputs of each run ------------------------------------------------------------------------------------------

  data:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run data ${key}
      deps: [
        "${item.dataset.watch}",
        stages/data.py, ctrlcot/data, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.dataset"]
      outs: ["artifacts/data/${key}"]

  backbone:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run backbone ${key}
      deps: [
        "${item.backbone.watch}",
        stages/backbone.py,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.backbone", "experiment.runs.${key}.decoding"]
      outs: ["artifacts/backbone/${key}"]

  # ---- Logic-Preserving Distillation (§3.3, Appendix C): one pruner for all runs -----------------------------------

  lpd_data:
    cmd: stages/harness/run data lpd
    deps: [
      "${experiment.lpd.dataset.watch}",
      stages/data.py, ctrlcot/data, ctrlcot/grading,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.lpd.dataset]
    outs: [artifacts/data/lpd]

  lpd_backbone:
    cmd: stages/harness/run backbone lpd
    deps: [
      "${experiment.lpd.backbone.watch}",
      stages/backbone.py,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.lpd.backbone, experiment.lpd.decoding]
    outs: [artifacts/backbone/lpd]

  stock_pruner:
    cmd: stages/harness/run stock_pruner lpd
    deps: [
      "${experiment.lpd.pruner.watch}",
      stages/stock_pruner.py,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.lpd.pruner]
    outs: [artifacts/stock_pruner/lpd]

  teacher_traces:
    cmd: stages/harness/run teacher_traces lpd --gpu
    deps: [
      artifacts/backbone/lpd/model.json, artifacts/data/lpd/a.jsonl, artifacts/data/lpd/b.jsonl,
      stages/teacher_traces.py, ctrlcot/method/lpd.py, ctrlcot/method/baselines.py, ctrlcot/method/traces.py,
      ctrlcot/engines, ctrlcot/grading,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.lpd.decoding, experiment.lpd.cap, experiment.lpd.samples]
    outs: [artifacts/teacher_traces/lpd]

  labels:
    cmd: stages/harness/run labels lpd --gpu
    deps: [
      artifacts/teacher_traces/lpd/traces.jsonl, artifacts/stock_pruner/lpd/model.json,
      stages/labels.py, ctrlcot/pruning,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.lpd.teacher]
    outs: [artifacts/labels/lpd]

  train_pruner:
    cmd: stages/harness/run train_pruner lpd --gpu
    deps: [
      artifacts/labels/lpd/labels.jsonl, artifacts/stock_pruner/lpd/model.json,
      stages/train_pruner.py, ctrlcot/pruning, ctrlcot/training,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.lpd.schedule, experiment.lpd.seed]
    outs: [artifacts/train_pruner/lpd]

  # ---- CtrlCoT (§3.2, §3.4, §3.5) ----------------------------------------------------------------------------------

  hra:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run hra ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/data/${key}/b.jsonl",
        stages/hra.py, ctrlcot/method/hra.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.decoding", "experiment.runs.${key}.hra_cap"]
      outs: ["artifacts/hra/${key}"]

  prune:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run prune ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/hra/${key}/traces.jsonl",
        artifacts/train_pruner/lpd/model,
        stages/prune.py, ctrlcot/pruning, ctrlcot/method/dag.py, ctrlcot/method/traces.py, ctrlcot/engines,
        ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.ratios"]
      outs: ["artifacts/prune/${key}"]

  train_mcg:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run train_mcg ${key} --script train --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/prune/${key}/examples.jsonl",
        stages/train.py, ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.recipe", "experiment.runs.${key}.decoding", "experiment.runs.${key}.seed"]
      outs: ["artifacts/train_mcg/${key}"]

  dag:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run dag ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/b.jsonl", "artifacts/train_mcg/${key}/adapter",
        stages/dag.py, ctrlcot/method/dag.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.ratios"]
      outs: ["artifacts/dag/${key}"]

  pool:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run pool ${key}
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/b.jsonl", "artifacts/hra/${key}/traces.jsonl",
        "artifacts/dag/${key}/traces.jsonl",
        stages/pool.py, ctrlcot/method/bcr.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      outs: ["artifacts/pool/${key}"]

  train_bcr:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run train_bcr ${key} --script train --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/pool/${key}/examples.jsonl",
        stages/train.py, ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.recipe", "experiment.runs.${key}.decoding", "experiment.runs.${key}.seed"]
      outs: ["artifacts/train_bcr/${key}"]

  eval_bcr:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run eval_bcr ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/test.jsonl",
        "artifacts/data/${key}/validation.jsonl", "artifacts/own_traces/${key}/validation.jsonl",
        "artifacts/train_bcr/${key}/adapter",
        stages/eval_bcr.py, ctrlcot/method/bcr.py, ctrlcot/method/calibration.py, ctrlcot/method/traces.py,
        ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.strengths",
        "experiment.runs.${key}.budgets", "experiment.runs.${key}.bfr_budgets",
      ]
      outs: ["artifacts/eval_bcr/${key}"]

  bfr_data:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run bfr_data ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/train_bcr/${key}/adapter",
        stages/bfr_data.py, ctrlcot/method/bfr.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.bfr_budgets"]
      outs: ["artifacts/bfr_data/${key}"]

  train_bfr:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run train_bfr ${key} --script train --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/bfr_data/${key}/examples.jsonl",
        stages/train.py, ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.recipe", "experiment.runs.${key}.decoding", "experiment.runs.${key}.seed"]
      outs: ["artifacts/train_bfr/${key}"]

  eval_bfr:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run eval_bfr ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/test.jsonl",
        "artifacts/train_bfr/${key}/adapter",
        stages/eval_bfr.py, ctrlcot/method/baselines.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.decoding", "experiment.runs.${key}.cap"]
      outs: ["artifacts/eval_bfr/${key}"]

  # ---- Baselines (§4.1) --------------------------------------------------------------------------------------------

  baselines:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run baselines ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/test.jsonl",
        stages/baselines.py, ctrlcot/method/baselines.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.strengths"]
      outs: ["artifacts/baselines/${key}"]

  own_traces:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run own_traces ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/data/${key}/b.jsonl",
        "artifacts/data/${key}/validation.jsonl",
        stages/own_traces.py, ctrlcot/method/baselines.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.decoding", "experiment.runs.${key}.cap"]
      outs: ["artifacts/own_traces/${key}"]

  tokenskip_data:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run tokenskip_data ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/own_traces/${key}/traces.jsonl",
        artifacts/stock_pruner/lpd/model.json,
        stages/tokenskip_data.py, ctrlcot/pruning, ctrlcot/method/baselines.py, ctrlcot/method/traces.py,
        ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.tokenskip_ratios", "experiment.runs.${key}.llmlingua", "experiment.runs.${key}.seed",
      ]
      outs: ["artifacts/tokenskip_data/${key}"]

  train_tokenskip:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run train_tokenskip ${key} --script train --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/tokenskip_data/${key}/examples.jsonl",
        stages/train.py, ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.recipe", "experiment.runs.${key}.decoding", "experiment.runs.${key}.seed"]
      outs: ["artifacts/train_tokenskip/${key}"]

  eval_tokenskip:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run eval_tokenskip ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/test.jsonl",
        "artifacts/train_tokenskip/${key}/adapter",
        stages/eval_tokenskip.py, ctrlcot/method/baselines.py, ctrlcot/method/traces.py, ctrlcot/engines,
        ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.strengths",
        "experiment.runs.${key}.tokenskip_scaled_cap",
      ]
      outs: ["artifacts/eval_tokenskip/${key}"]

  # ---- Table 1 -----------------------------------------------------------------------------------------------------

  grade:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run grade ${key}
      deps: [
        "artifacts/baselines/${key}/traces.jsonl", "artifacts/eval_tokenskip/${key}/traces.jsonl",
        "artifacts/eval_bcr/${key}/traces.jsonl", "artifacts/eval_bfr/${key}/traces.jsonl",
        stages/grade.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      outs: ["artifacts/grade/${key}"]

  table1:
    cmd: stages/harness/run table1
    deps: [
      artifacts/grade,
      stages/table1.py, stages/reporting.py, ctrlcot/report,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/table1/all
      - metrics/table1.md: &in-git {cache: false}
      - metrics/table1.csv: *in-git
      - metrics/table1.tex: *in-git
    metrics:
      - metrics/table1.json: *in-git

  # ---- Variants: some of a run's stages again, with one thing changed (stages/harness/variants.py) -----------------

  ablations:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run ablations ${key} --script variants --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/data/${key}/b.jsonl",
        "artifacts/data/${key}/test.jsonl", "artifacts/data/${key}/validation.jsonl",
        "artifacts/hra/${key}/traces.jsonl", "artifacts/own_traces/${key}/traces.jsonl",
        "artifacts/own_traces/${key}/validation.jsonl", artifacts/stock_pruner/lpd/model.json,
        artifacts/train_pruner/lpd/model,
        stages/variants.py, stages/prune.py, stages/train.py, stages/dag.py, stages/pool.py, stages/eval_bcr.py,
        stages/grade.py, ctrlcot/method, ctrlcot/engines, ctrlcot/grading, ctrlcot/pruning, ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.ablations", "experiment.runs.${key}.ratios", "experiment.runs.${key}.recipe",
        "experiment.runs.${key}.seed", "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap",
        "experiment.runs.${key}.strengths", "experiment.runs.${key}.budgets", "experiment.runs.${key}.bfr_budgets",
      ]
      outs: ["artifacts/ablations/${key}"]

  min_ratios:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run min_ratios ${key} --script variants --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/data/${key}/b.jsonl",
        "artifacts/data/${key}/test.jsonl", "artifacts/data/${key}/validation.jsonl",
        "artifacts/hra/${key}/traces.jsonl", "artifacts/own_traces/${key}/validation.jsonl",
        artifacts/train_pruner/lpd/model,
        stages/variants.py, stages/prune.py, stages/train.py, stages/dag.py, stages/pool.py, stages/eval_bcr.py,
        stages/grade.py, ctrlcot/method, ctrlcot/engines, ctrlcot/grading, ctrlcot/pruning, ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.min_ratios", "experiment.runs.${key}.ratios", "experiment.runs.${key}.recipe",
        "experiment.runs.${key}.seed", "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap",
        "experiment.runs.${key}.strengths", "experiment.runs.${key}.budgets", "experiment.runs.${key}.bfr_budgets",
      ]
      outs: ["artifacts/min_ratios/${key}"]

  mild:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run mild ${key} --script variants --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/test.jsonl",
        "artifacts/data/${key}/validation.jsonl", "artifacts/own_traces/${key}/traces.jsonl",
        "artifacts/own_traces/${key}/validation.jsonl", artifacts/stock_pruner/lpd/model.json,
        "artifacts/train_tokenskip/${key}/adapter", "artifacts/train_bcr/${key}/adapter",
        stages/variants.py, stages/baselines.py, stages/tokenskip_data.py, stages/train.py, stages/eval_tokenskip.py,
        stages/eval_bcr.py, stages/grade.py, ctrlcot/method, ctrlcot/engines, ctrlcot/grading, ctrlcot/pruning,
        ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.mild", "experiment.runs.${key}.recipe", "experiment.runs.${key}.seed",
        "experiment.runs.${key}.llmlingua", "experiment.runs.${key}.tokenskip_scaled_cap",
        "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.bfr_budgets",
      ]
      outs: ["artifacts/mild/${key}"]

  strong:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run strong ${key} --script variants --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/test.jsonl",
        "artifacts/data/${key}/validation.jsonl", "artifacts/own_traces/${key}/traces.jsonl",
        "artifacts/own_traces/${key}/validation.jsonl", artifacts/stock_pruner/lpd/model.json,
        "artifacts/train_tokenskip/${key}/adapter", "artifacts/train_bcr/${key}/adapter",
        stages/variants.py, stages/baselines.py, stages/tokenskip_data.py, stages/train.py, stages/eval_tokenskip.py,
        stages/eval_bcr.py, stages/grade.py, ctrlcot/method, ctrlcot/engines, ctrlcot/grading, ctrlcot/pruning,
        ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.strong", "experiment.runs.${key}.recipe", "experiment.runs.${key}.seed",
        "experiment.runs.${key}.llmlingua", "experiment.runs.${key}.tokenskip_scaled_cap",
        "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.bfr_budgets",
      ]
      outs: ["artifacts/strong/${key}"]

  seeds:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run seeds ${key} --script variants --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/data/${key}/b.jsonl",
        "artifacts/data/${key}/test.jsonl", "artifacts/data/${key}/validation.jsonl",
        "artifacts/hra/${key}/traces.jsonl", "artifacts/prune/${key}/examples.jsonl",
        "artifacts/own_traces/${key}/traces.jsonl", "artifacts/own_traces/${key}/validation.jsonl",
        artifacts/stock_pruner/lpd/model.json,
        stages/variants.py, stages/train.py, stages/dag.py, stages/pool.py, stages/eval_bcr.py, stages/bfr_data.py,
        stages/eval_bfr.py, stages/tokenskip_data.py, stages/eval_tokenskip.py, stages/grade.py, ctrlcot/method,
        ctrlcot/engines, ctrlcot/grading, ctrlcot/pruning, ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.more_seeds", "experiment.runs.${key}.ratios", "experiment.runs.${key}.recipe",
        "experiment.runs.${key}.tokenskip_ratios", "experiment.runs.${key}.llmlingua",
        "experiment.runs.${key}.tokenskip_scaled_cap", "experiment.runs.${key}.decoding",
        "experiment.runs.${key}.cap", "experiment.runs.${key}.strengths", "experiment.runs.${key}.budgets",
        "experiment.runs.${key}.bfr_budgets",
      ]
      outs: ["artifacts/seeds/${key}"]

  transfer:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run transfer ${key} --script variants --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}",
        "artifacts/own_traces/${key}/validation.jsonl", "artifacts/train_tokenskip/${key}/adapter",
        "artifacts/train_bcr/${key}/adapter", "artifacts/train_bfr/${key}/adapter",
        stages/variants.py, stages/baselines.py, stages/eval_tokenskip.py, stages/eval_bcr.py, stages/eval_bfr.py,
        stages/grade.py, ctrlcot/method, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.dataset", "experiment.runs.${key}.tokenskip_scaled_cap",
        "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.strengths",
        "experiment.runs.${key}.budgets", "experiment.runs.${key}.bfr_budgets",
      ]
      outs: ["artifacts/transfer/${key}"]

  plus:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run plus ${key} --script variants --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/data/${key}/b.jsonl",
        "artifacts/data/${key}/test.jsonl", "artifacts/data/${key}/validation.jsonl",
        "artifacts/own_traces/${key}/validation.jsonl", artifacts/train_pruner/lpd/model,
        stages/variants.py, stages/hra.py, stages/prune.py, stages/train.py, stages/dag.py, stages/pool_plus.py,
        stages/eval_plus.py, stages/grade.py, ctrlcot/method, ctrlcot/engines, ctrlcot/grading, ctrlcot/pruning,
        ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.plus", "experiment.runs.${key}.lengths", "experiment.runs.${key}.hra_cap",
        "experiment.runs.${key}.ratios", "experiment.runs.${key}.recipe", "experiment.runs.${key}.seed",
        "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.strengths",
        "experiment.runs.${key}.bfr_budgets",
      ]
      outs: ["artifacts/plus/${key}"]

  controls:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run controls ${key} --script variants --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/a.jsonl", "artifacts/data/${key}/b.jsonl",
        "artifacts/data/${key}/test.jsonl", "artifacts/data/${key}/validation.jsonl",
        "artifacts/own_traces/${key}/validation.jsonl", "artifacts/hra/${key}/traces.jsonl",
        "artifacts/own_traces/${key}/traces.jsonl", "artifacts/pool/${key}/examples.jsonl",
        artifacts/stock_pruner/lpd/model.json,
        stages/variants.py, stages/pool.py, stages/train.py, stages/eval_bcr.py, stages/reference_data.py,
        stages/eval_bfr.py, stages/tokenskip_data.py, stages/eval_tokenskip.py, stages/original_limited.py,
        stages/chain_of_draft.py, stages/grade.py, ctrlcot/method, ctrlcot/engines, ctrlcot/grading, ctrlcot/pruning,
        ctrlcot/training,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: [
        "experiment.runs.${key}.controls", "experiment.runs.${key}.lengths", "experiment.runs.${key}.recipe",
        "experiment.runs.${key}.seed", "experiment.runs.${key}.decoding", "experiment.runs.${key}.cap",
        "experiment.runs.${key}.strengths", "experiment.runs.${key}.budgets", "experiment.runs.${key}.bfr_budgets",
        "experiment.runs.${key}.tokenskip_ratios", "experiment.runs.${key}.llmlingua",
      ]
      outs: ["artifacts/controls/${key}"]

  # ---- Further measurements ----------------------------------------------------------------------------------------

  spectrum:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run spectrum ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/data/${key}/test.jsonl",
        "artifacts/train_bcr/${key}/adapter",
        stages/spectrum.py, ctrlcot/method/bcr.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.decoding", "experiment.runs.${key}.cap", "experiment.runs.${key}.bfr_budgets"]
      outs: ["artifacts/spectrum/${key}"]

  recover:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run recover ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/eval_bcr/${key}/traces.jsonl",
        stages/recover.py, ctrlcot/method/recovery.py, ctrlcot/method/traces.py, ctrlcot/engines, ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.decoding", "experiment.runs.${key}.hra_cap"]
      outs: ["artifacts/recover/${key}"]

  retention:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run retention ${key} --gpu
      deps: [
        "artifacts/backbone/${key}/model.json", "artifacts/own_traces/${key}/validation.jsonl",
        artifacts/stock_pruner/lpd/model.json, artifacts/train_pruner/lpd/model,
        stages/retention.py, ctrlcot/pruning, ctrlcot/method/dag.py, ctrlcot/method/traces.py, ctrlcot/engines,
        ctrlcot/grading,
        stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
      ]
      params: ["experiment.runs.${key}.ratios"]
      outs: ["artifacts/retention/${key}"]

  # ---- The other tables, the figures and the page ------------------------------------------------------------------

  table2:
    cmd: stages/harness/run table2
    deps: [
      artifacts/grade, artifacts/ablations,
      stages/table2.py, stages/reporting.py, ctrlcot/report,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/table2/all
      - metrics/table2.md: *in-git
      - metrics/table2.csv: *in-git
      - metrics/table2.tex: *in-git
    metrics:
      - metrics/table2.json: *in-git

  table3:
    cmd: stages/harness/run table3
    deps: [
      artifacts/hra,
      stages/table3.py, stages/reporting.py, ctrlcot/report, ctrlcot/pruning/words.py, ctrlcot/grading/steps.py,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/table3/all
      - metrics/table3.md: *in-git
      - metrics/table3.csv: *in-git
      - metrics/table3.tex: *in-git
    metrics:
      - metrics/table3.json: *in-git

  table6:
    cmd: stages/harness/run table6
    deps: [
      artifacts/train_mcg, artifacts/train_bcr, artifacts/train_bfr, artifacts/train_tokenskip,
      stages/table6.py, stages/reporting.py, ctrlcot/report, ctrlcot/pruning/words.py, ctrlcot/grading/steps.py,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/table6/all
      - report/table6.md
      - report/table6.csv
      - report/table6.tex

  table7:
    cmd: stages/harness/run table7 --script sweep_table
    deps: [
      artifacts/mild,
      stages/sweep_table.py, stages/reporting.py, ctrlcot/report,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/table7/all
      - metrics/table7.md: *in-git
      - metrics/table7.csv: *in-git
      - metrics/table7.tex: *in-git
    metrics:
      - metrics/table7.json: *in-git

  table8:
    cmd: stages/harness/run table8 --script sweep_table
    deps: [
      artifacts/strong,
      stages/sweep_table.py, stages/reporting.py, ctrlcot/report,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/table8/all
      - metrics/table8.md: *in-git
      - metrics/table8.csv: *in-git
      - metrics/table8.tex: *in-git
    metrics:
      - metrics/table8.json: *in-git

  seeds_table:
    cmd: stages/harness/run seeds_table
    deps: [
      artifacts/grade, artifacts/seeds,
      stages/seeds_table.py, stages/reporting.py, ctrlcot/report,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/seeds_table/all
      - metrics/seeds_table.md: *in-git
      - metrics/seeds_table.csv: *in-git
      - metrics/seeds_table.tex: *in-git
    metrics:
      - metrics/seeds_table.json: *in-git

  transfer_table:
    cmd: stages/harness/run transfer_table
    deps: [
      artifacts/transfer,
      stages/transfer_table.py, stages/reporting.py, ctrlcot/report,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/transfer_table/all
      - metrics/transfer_table.md: *in-git
      - metrics/transfer_table.csv: *in-git
      - metrics/transfer_table.tex: *in-git
    metrics:
      - metrics/transfer_table.json: *in-git

  plus_table:
    cmd: stages/harness/run plus_table
    deps: [
      artifacts/grade, artifacts/plus, artifacts/controls,
      stages/plus_table.py, stages/reporting.py, ctrlcot/report,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/plus_table/all
      - report/plus
      - metrics/plus_table.md: *in-git
      - metrics/plus_table.csv: *in-git
      - metrics/plus_table.tex: *in-git
    metrics:
      - metrics/plus_table.json: *in-git

  diagnostics:
    cmd: stages/harness/run diagnostics
    deps: [
      artifacts/hra, artifacts/dag, artifacts/own_traces, artifacts/spectrum, artifacts/retention, artifacts/recover,
      stages/diagnostics.py, stages/reporting.py, ctrlcot/report, ctrlcot/pruning/words.py, ctrlcot/grading/steps.py,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/diagnostics/all
      - metrics/diagnostics.md: *in-git
      - metrics/diagnostics.csv: *in-git
      - metrics/diagnostics.tex: *in-git

  figures:
    cmd: stages/harness/run figures
    deps: [
      artifacts/grade, artifacts/mild, artifacts/strong, artifacts/min_ratios, artifacts/spectrum,
      stages/figures.py, stages/reporting.py, ctrlcot/report,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/figures/all
      - report/figures
      - metrics/plots/figure1.csv: *in-git
      - metrics/plots/figure5a.csv: *in-git
      - metrics/plots/figure5b.csv: *in-git
      - metrics/plots/figure5c.csv: *in-git
      - metrics/plots/figure7.csv: *in-git

  report:
    cmd: stages/harness/run report
    deps: [
      artifacts/table1, artifacts/table2, artifacts/table3, artifacts/table6, artifacts/table7, artifacts/table8,
      artifacts/seeds_table, artifacts/transfer_table, artifacts/diagnostics, artifacts/figures, artifacts/grade,
      artifacts/teacher_traces, artifacts/labels, artifacts/train_pruner, artifacts/hra, artifacts/prune,
      artifacts/train_mcg, artifacts/dag, artifacts/train_bcr, artifacts/eval_bcr, artifacts/bfr_data,
      artifacts/train_bfr, artifacts/eval_bfr, artifacts/baselines, artifacts/own_traces, artifacts/train_tokenskip,
      artifacts/eval_tokenskip, artifacts/plus_table,
      stages/report.py, stages/reporting.py, ctrlcot/report, ctrlcot/pruning,
      stages/harness, ctrlcot/core, ctrlcot/__init__.py, requirements,
    ]
    params: [experiment.name, experiment.note, experiment.runs, experiment.lpd]
    outs:
      - artifacts/report/all
      - report/index.html

plots:
  - metrics/plots/figure1.csv: {template: ctrlcot/report/plot.json, x: tokens, y: accuracy}
  - metrics/plots/figure5a.csv: {template: ctrlcot/report/plot.json, x: tokens, y: accuracy}
  - metrics/plots/figure5b.csv: {template: ctrlcot/report/plot.json, x: tokens, y: accuracy}
  - metrics/plots/figure5c.csv: {template: ctrlcot/report/plot.json, x: level, y: tokens}
  - metrics/plots/figure7.csv: {template: ctrlcot/report/plot.json, x: budget, y: tokens}
