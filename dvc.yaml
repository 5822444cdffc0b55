# The whole pipeline. `stages/harness/run paper:hra RUN` calls `hra` in stages/paper.py, and writes artifacts/hra/RUN/.
# A stage's `deps` are the data that it reads, its own code, and from `*harness` on, the code that all stages run.
# A path or a param is spelt out after `&name` where it first appears, and is `*name` from then on.
# An output that is `*kept` holds what the stage drew from the side cache, so DVC must not delete it before a rerun.
stages:
  # ---- Inputs ----
  data:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run inputs:data ${key}
      deps: ["${item.dataset.watch}", stages/inputs.py, &data ctrlcot/data, &grading ctrlcot/grading,
        &harness stages/harness, &requirements requirements, &init ctrlcot/__init__.py, &config ctrlcot/config.py,
        &console ctrlcot/console.py, &task ctrlcot/task.py, &store ctrlcot/store, &model ctrlcot/model]
      params: ["experiment.runs.${key}.dataset"]
      outs: ["artifacts/data/${key}"]
  backbone:
    foreach: ${experiment.runs}
    do:
      cmd: stages/harness/run inputs:backbone ${key}
      deps: ["${item.backbone.watch}", graders, stages/inputs.py, *data, *grading,
        *harness, *requirements, *init, *config, *console, *task, *store, *model]
      params: ["experiment.runs.${key}.backbone", "experiment.runs.${key}.task", "experiment.runs.${key}.decoding"]
      outs: ["artifacts/backbone/${key}"]
  lpd_data:
    cmd: stages/harness/run inputs:data lpd
    deps: ["${experiment.lpd.dataset.watch}", stages/inputs.py, *data, *grading, *harness, *requirements, *init, *config, *console, *task,
      *store, *model]
    params: [experiment.lpd.dataset]
    outs: [artifacts/data/lpd]
  lpd_backbone:
    cmd: stages/harness/run inputs:backbone lpd
    deps: ["${experiment.lpd.backbone.watch}", graders, stages/inputs.py, *data, *grading, *harness, *requirements, *init, *config, *console, *task,
      *store, *model]
    params: [experiment.lpd.backbone, experiment.lpd.task, experiment.lpd.decoding]
    outs: [artifacts/backbone/lpd]
  stock_pruner:
    cmd: stages/harness/run inputs:stock_pruner lpd
    deps: ["${experiment.lpd.pruner.watch}", stages/inputs.py, *data, *grading, *harness, *requirements, *init, *config, *console, *task,
      *store, *model]
    params: [experiment.lpd.pruner, experiment.lpd.schedule]
    outs: [artifacts/stock_pruner/lpd]

  # ---- Logic-Preserving Distillation (§3.3, Appendix C): one pruner for all runs ----
  teacher_traces:
    cmd: stages/harness/run lpd:teacher_traces lpd
    deps: [artifacts/backbone/lpd/model.json, artifacts/data/lpd/a.jsonl, artifacts/data/lpd/b.jsonl, stages/lpd.py,
      &ctrlcot ctrlcot/methods/paper, &lab stages/lab.py, &kit ctrlcot/methods/kit, &engines ctrlcot/engines, *grading,
      &pruning ctrlcot/pruning, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [experiment.lpd.decoding, experiment.lpd.cap, experiment.lpd.samples]
    outs: [artifacts/teacher_traces/lpd: &kept {persist: true}]
  labels:
    cmd: stages/harness/run lpd:labels lpd
    deps: [artifacts/teacher_traces/lpd/traces.jsonl, &stock artifacts/stock_pruner/lpd/model.json, stages/lpd.py, *ctrlcot, *lab, *kit,
      *engines, *grading, *pruning, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [experiment.lpd.teacher]
    outs: [artifacts/labels/lpd: *kept]
  train_pruner:
    cmd: stages/harness/run lpd:train_pruner lpd
    deps: [artifacts/labels/lpd/labels.jsonl, *stock, stages/lpd.py, *ctrlcot, *lab, *kit, *engines, *grading, *pruning,
      &training ctrlcot/training, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [experiment.lpd.schedule, experiment.lpd.seed]
    outs: [artifacts/train_pruner/lpd: *kept]

  # ---- CtrlCoT (§3.2, §3.4, §3.5) ----
  own_traces:
    matrix: &runs {run: "${experiment.runs}"}
    cmd: stages/harness/run paper:own_traces ${item.run}
    deps: [&backbone "artifacts/backbone/${item.run}/model.json", &d_a "artifacts/data/${item.run}/a.jsonl",
      &d_b "artifacts/data/${item.run}/b.jsonl", &validation "artifacts/data/${item.run}/validation.jsonl", stages/paper.py, *ctrlcot, *lab,
      *kit, *engines, *grading, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [&decoding "experiment.runs.${item.run}.decoding", &cap "experiment.runs.${item.run}.cap"]
    outs: ["artifacts/own_traces/${item.run}": *kept]

  hra:
    matrix: *runs
    cmd: stages/harness/run paper:hra ${item.run}
    deps: [*backbone, *d_a, *d_b, stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading, *harness, *requirements, *init, *config,
      *console, *task, *store, *model]
    params: [*decoding, &hra_cap "experiment.runs.${item.run}.hra_cap"]
    outs: ["artifacts/hra/${item.run}": *kept]

  prune:
    matrix: *runs
    cmd: stages/harness/run paper:prune ${item.run}
    deps: [*backbone, *d_a, &tiers "artifacts/hra/${item.run}/traces.jsonl", &pruner artifacts/train_pruner/lpd/model, stages/paper.py,
      *ctrlcot, *lab, *kit, *engines, *grading, *pruning, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [&ratios "experiment.runs.${item.run}.ratios"]
    outs: ["artifacts/prune/${item.run}": *kept]

  train_mcg:
    matrix: *runs
    cmd: stages/harness/run paper:train_mcg ${item.run}
    deps: [*backbone, "artifacts/prune/${item.run}/examples.jsonl", stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading, *training,
      *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [&recipe "experiment.runs.${item.run}.recipe", &seed "experiment.runs.${item.run}.seed", *decoding, *cap]
    outs: ["artifacts/train_mcg/${item.run}": *kept]
    plots: ["metrics/loss/${item.run}/train_mcg.csv": &loss {cache: false, x: step, y: loss}]

  dag:
    matrix: *runs
    cmd: stages/harness/run paper:dag ${item.run}
    deps: [*backbone, *d_b, "artifacts/train_mcg/${item.run}/adapter", stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading, *harness,
      *requirements, *init, *config, *console, *task, *store, *model]
    params: [*decoding, *cap, *ratios]
    outs: ["artifacts/dag/${item.run}": *kept]

  pool:
    matrix: *runs
    cmd: stages/harness/run paper:pool ${item.run}
    deps: [*backbone, *d_b, *tiers, "artifacts/dag/${item.run}/traces.jsonl", stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading,
      *harness, *requirements, *init, *config, *console, *task, *store, *model]
    outs: ["artifacts/pool/${item.run}"]

  train_bcr:
    matrix: *runs
    cmd: stages/harness/run paper:train_bcr ${item.run}
    deps: [*backbone, &pool "artifacts/pool/${item.run}/examples.jsonl", stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading,
      *training, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [*recipe, *seed, *decoding, *cap]
    outs: ["artifacts/train_bcr/${item.run}": *kept]
    plots: ["metrics/loss/${item.run}/train_bcr.csv": *loss]

  eval_bcr:
    matrix: *runs
    cmd: stages/harness/run paper:eval_bcr ${item.run}
    deps: [*backbone, &test "artifacts/data/${item.run}/test.jsonl", *validation,
      &own_lengths "artifacts/own_traces/${item.run}/validation.jsonl", &bcr "artifacts/train_bcr/${item.run}/adapter", stages/paper.py,
      *ctrlcot, *lab, *kit, *engines, *grading, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [*decoding, *cap, &strengths "experiment.runs.${item.run}.strengths", &budgets "experiment.runs.${item.run}.budgets",
      &bfr_budgets "experiment.runs.${item.run}.bfr_budgets"]
    outs: ["artifacts/eval_bcr/${item.run}": *kept]

  bfr_data:
    matrix: *runs
    cmd: stages/harness/run paper:bfr_data ${item.run}
    deps: [*backbone, *d_a, *bcr, stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading, *harness, *requirements, *init, *config,
      *console, *task, *store, *model]
    params: [*decoding, *cap, *bfr_budgets]
    outs: ["artifacts/bfr_data/${item.run}": *kept]

  train_bfr:
    matrix: *runs
    cmd: stages/harness/run paper:train_bfr ${item.run}
    deps: [*backbone, "artifacts/bfr_data/${item.run}/examples.jsonl", stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading, *training,
      *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [*recipe, *seed, *decoding, *cap]
    outs: ["artifacts/train_bfr/${item.run}": *kept]
    plots: ["metrics/loss/${item.run}/train_bfr.csv": *loss]

  eval_bfr:
    matrix: *runs
    cmd: stages/harness/run paper:eval_bfr ${item.run}
    deps: [*backbone, *test, *validation, &bfr "artifacts/train_bfr/${item.run}/adapter", stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading,
      *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [*decoding, *cap]
    outs: ["artifacts/eval_bfr/${item.run}": *kept]

  # ---- Table 1's other methods (§4.1), yours among them ----
  original:
    matrix: *runs
    cmd: stages/harness/run rows:answer ${item.run} original
    deps: [*backbone, *test, stages/rows.py, ctrlcot/methods/original.py, *lab, *kit, *engines, *grading, *harness, *requirements, *init,
      *config, *console, *task, *store, *model]
    params: [*decoding, *cap]
    outs: ["artifacts/answer/${item.run}/original": *kept]

  answer:
    matrix: {run: "${experiment.runs}", each: "${experiment.methods.prompted}"}
    cmd: stages/harness/run rows:answer ${item.run} ${item.each}
    deps: [*backbone, *test, *validation, *own_lengths, &original "artifacts/answer/${item.run}/original/traces.jsonl", stages/rows.py,
      &your_methods methods, &methods ctrlcot/methods, *lab, *engines, *grading, *pruning, *training, *harness, *requirements, *init,
      *config, *console, *task, *store, *model]
    params: [*decoding, *cap, *strengths, *seed, &lengths "experiment.runs.${item.run}.lengths",
      &options "experiment.runs.${item.run}.options"]
    outs: ["artifacts/answer/${item.run}/${item.each}": *kept]

  examples:
    matrix: &trained {run: "${experiment.runs}", each: "${experiment.methods.trained}"}
    cmd: stages/harness/run rows:examples ${item.run} ${item.each}
    deps: [*backbone, *d_a, *d_b, *validation, &own "artifacts/own_traces/${item.run}/traces.jsonl", *own_lengths, *stock, stages/rows.py,
      *your_methods, *methods, *lab, *engines, *grading, *pruning, *training, *harness, *requirements, *init, *config, *console, *task,
      *store, *model]
    params: [*recipe, *seed, *decoding, *cap, &tokenskip_ratios "experiment.runs.${item.run}.tokenskip_ratios",
      &tokenskip_longest "experiment.runs.${item.run}.tokenskip_longest", &llmlingua "experiment.runs.${item.run}.llmlingua", *options]
    outs: ["artifacts/examples/${item.run}/${item.each}": *kept]

  train:
    matrix: *trained
    cmd: stages/harness/run rows:train ${item.run} ${item.each}
    deps: [*backbone, &examples "artifacts/examples/${item.run}/${item.each}/examples.jsonl", stages/rows.py, *your_methods, *methods, *lab,
      *engines, *grading, *pruning, *training, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [*recipe, *seed, *decoding, *cap, *options]
    outs: ["artifacts/train/${item.run}/${item.each}": *kept]
    plots: ["metrics/loss/${item.run}/${item.each}.csv": *loss]

  evaluate:
    matrix: *trained
    cmd: stages/harness/run rows:answer ${item.run} ${item.each}
    deps: [*backbone, *test, *validation, *own_lengths, *original, *examples, "artifacts/train/${item.run}/${item.each}/adapter",
      stages/rows.py, *your_methods, *methods, *lab, *engines, *grading, *pruning, *training, *harness, *requirements, *init, *config,
      *console, *task, *store, *model]
    params: [*decoding, *cap, *strengths, *seed, *lengths, *options,
      &tokenskip_scaled_cap "experiment.runs.${item.run}.tokenskip_scaled_cap"]
    outs: ["artifacts/answer/${item.run}/${item.each}": *kept]

  grade:
    matrix: *runs
    cmd: stages/harness/run rows:grade ${item.run}
    deps: [&answers "artifacts/answer/${item.run}", "artifacts/eval_bcr/${item.run}", "artifacts/eval_bfr/${item.run}", *backbone,
      "artifacts/own_traces/${item.run}", stages/rows.py, *lab, *kit, *engines, *grading, *harness, *requirements, *init,
      *config, *console, *task, *store, *model]
    params: [experiment.methods]
    outs: ["artifacts/grade/${item.run}"]

  # ---- Studies: a run's methods again, with one thing changed ----
  ablations: &pool_again
    matrix: {run: "${experiment.ablations.runs}", each: "${experiment.ablations.each}"}
    cmd: stages/harness/run studies:ablations ${item.run} ${item.each}
    deps: [*backbone, *d_a, *d_b, *validation, *test, *own, *own_lengths, *stock, *tiers, *pruner, stages/studies.py, *ctrlcot, *lab, *kit,
      *engines, *grading, *pruning, *training, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [*recipe, *seed, *decoding, *cap, *ratios, *strengths, *budgets, *bfr_budgets]
    outs: ["artifacts/ablations/${item.run}/${item.each}": *kept]

  min_ratios:
    <<: *pool_again
    matrix: {run: "${experiment.min_ratios.runs}", each: "${experiment.min_ratios.each}"}
    cmd: stages/harness/run studies:min_ratios ${item.run} ${item.each}
    outs: ["artifacts/min_ratios/${item.run}/${item.each}": *kept]

  seeds:
    matrix: {run: "${experiment.seeds.runs}", each: "${experiment.seeds.each}"}
    cmd: stages/harness/run studies:seeds ${item.run} ${item.each}
    deps: [*backbone, *d_a, *d_b, *validation, *test, *own, *own_lengths, *stock, *tiers, *pruner, *original, stages/studies.py,
      *your_methods, *methods, *lab, *engines, *grading, *pruning, *training, *harness, *requirements, *init, *config, *console, *task,
      *store, *model]
    params: [*recipe, *seed, *decoding, *cap, *ratios, *strengths, *budgets, *bfr_budgets, *tokenskip_ratios, *tokenskip_longest, *tokenskip_scaled_cap,
      *llmlingua, *lengths, *options, experiment.methods]
    outs: ["artifacts/seeds/${item.run}/${item.each}": *kept]

  sweeps:
    matrix: {run: "${experiment.sweeps.runs}", each: "${experiment.sweeps.each}"}
    cmd: stages/harness/run studies:${item.each} ${item.run}
    deps: [*backbone, *d_a, *d_b, *validation, *test, *own, *own_lengths, *stock, *answers, *bcr, stages/studies.py, *your_methods, *methods,
      *lab, *engines, *grading, *pruning, *training, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [*recipe, *seed, *decoding, *cap, *bfr_budgets, *tokenskip_ratios, *tokenskip_longest, *tokenskip_scaled_cap, *llmlingua, *lengths, *options,
      experiment.methods, "experiment.runs.${item.run}.${item.each}"]
    outs: ["artifacts/${item.each}/${item.run}": *kept]

  transfer:
    matrix: {run: "${experiment.transfer.runs}", each: "${experiment.transfer.each}"}
    cmd: stages/harness/run studies:transfer ${item.run} ${item.each}
    deps: [*backbone, "artifacts/data/${item.run}/others/${item.each}.jsonl", *validation, *own_lengths, *answers, *bcr, *bfr,
      stages/studies.py, *your_methods, *methods, *lab, *engines, *grading, *pruning, *training, *harness, *requirements, *init, *config,
      *console, *task, *store, *model]
    params: [*decoding, *cap, *seed, *strengths, *budgets, *bfr_budgets, *tokenskip_scaled_cap, *lengths, *options, experiment.methods]
    outs: ["artifacts/transfer/${item.run}/${item.each}": *kept]

  controls:
    matrix: {run: "${experiment.controls.runs}", each: "${experiment.controls.each}"}
    cmd: stages/harness/run studies:controls ${item.run} ${item.each}
    deps: [*backbone, *d_a, *d_b, *validation, *test, *own, *own_lengths, *stock, *tiers, *pruner, *pool, *original, stages/studies.py,
      *your_methods, *methods, *lab, *engines, *grading, *pruning, *training, *harness, *requirements, *init, *config, *console, *task,
      *store, *model]
    params: [*recipe, *seed, *decoding, *cap, *ratios, *strengths, *budgets, *bfr_budgets, *tokenskip_ratios, *tokenskip_longest, *tokenskip_scaled_cap,
      *llmlingua, *lengths, *options]
    outs: ["artifacts/controls/${item.run}/${item.each}": *kept]

  spectrum:
    matrix: *runs
    cmd: stages/harness/run paper:spectrum ${item.run}
    deps: [*backbone, *test, *bcr, stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading, *harness, *requirements, *init, *config,
      *console, *task, *store, *model]
    params: [*decoding, *cap, *bfr_budgets]
    outs: ["artifacts/spectrum/${item.run}": *kept]

  recover:
    matrix: *runs
    cmd: stages/harness/run paper:recover ${item.run}
    deps: [*backbone, "artifacts/eval_bcr/${item.run}/traces.jsonl", stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading, *harness,
      *requirements, *init, *config, *console, *task, *store, *model]
    params: [*decoding, *hra_cap]
    outs: ["artifacts/recover/${item.run}": *kept]

  retention:
    matrix: *runs
    cmd: stages/harness/run paper:retention ${item.run}
    deps: [*backbone, *own_lengths, *stock, *pruner, stages/paper.py, *ctrlcot, *lab, *kit, *engines, *grading, *pruning, *harness,
      *requirements, *init, *config, *console, *task, *store, *model]
    params: [*ratios]
    outs: ["artifacts/retention/${item.run}": *kept]

  # ---- Tables, figures and the page ----
  table1:
    cmd: stages/harness/run tables:table1
    deps: [artifacts/grade, stages/tables.py, &report ctrlcot/report, &words ctrlcot/pruning/words.py, *grading,
      *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [experiment]
    outs: [artifacts/table1/all, metrics/table1.md: &plain {cache: false}, metrics/table1.csv: *plain, metrics/table1.tex: *plain,
      metrics/table1.json: *plain]
    metrics: [metrics/rows: *plain]

  tables:
    foreach: {table2: ablations, table7: mild, table8: strong, seeds_table: seeds, transfer_table: transfer}
    do:
      cmd: stages/harness/run tables:${key}
      deps: [artifacts/grade, "artifacts/${item}", stages/tables.py, *report, *words, *grading,
        *harness, *requirements, *init, *config, *console, *task, *store, *model]
      params: [experiment]
      outs: ["artifacts/${key}/all", "metrics/${key}.md": *plain, "metrics/${key}.csv": *plain, "metrics/${key}.tex": *plain,
        "metrics/${key}.json": *plain]

  table3:
    cmd: stages/harness/run tables:table3
    deps: [artifacts/hra, stages/tables.py, *report, *words, *grading, *harness, *requirements, *init, *config, *console, *task, *store,
      *model]
    params: [experiment]
    outs: [artifacts/table3/all, metrics/table3.md: *plain, metrics/table3.csv: *plain, metrics/table3.tex: *plain,
      metrics/table3.json: *plain]

  table6:
    cmd: stages/harness/run tables:table6
    deps: [artifacts/train_mcg, artifacts/train_bcr, artifacts/train_bfr, artifacts/train, stages/tables.py, *report, *words, *grading,
      *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [experiment]
    outs: [artifacts/table6/all, report/table6.md: *plain, report/table6.csv: *plain, report/table6.tex: *plain]

  plus_table:
    cmd: stages/harness/run tables:plus_table
    deps: [artifacts/grade, artifacts/controls, stages/tables.py, *report, *words, *grading, *harness, *requirements, *init, *config, *console,
      *task, *store, *model]
    params: [experiment]
    outs: [artifacts/plus_table/all, metrics/plus_table.md: *plain, metrics/plus_table.csv: *plain, metrics/plus_table.tex: *plain,
      metrics/plus_table.json: *plain, report/plus]

  diagnostics:
    cmd: stages/harness/run tables:diagnostics
    deps: [artifacts/hra, artifacts/dag, artifacts/own_traces, artifacts/spectrum, artifacts/retention, artifacts/recover, stages/tables.py,
      *report, *words, *grading, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [experiment]
    outs: [artifacts/diagnostics/all, metrics/diagnostics.md: *plain, metrics/diagnostics.csv: *plain, metrics/diagnostics.tex: *plain]

  figures:
    cmd: stages/harness/run page:figures
    deps: [artifacts/grade, artifacts/mild, artifacts/strong, artifacts/min_ratios, artifacts/spectrum, stages/page.py, stages/tables.py,
      *report, *pruning, *grading, *harness, *requirements, *init, *config, *console, *task, *store, *model]
    params: [experiment]
    outs: [artifacts/figures/all, report/figures]
    plots: [metrics/plots/figure1.csv: &curve {cache: false, template: ctrlcot/report/plot.json, x: tokens, y: accuracy},
      metrics/plots/figure5a.csv: *curve, metrics/plots/figure5b.csv: *curve,
      metrics/plots/figure5c.csv: {<<: *curve, x: level, y: tokens}, metrics/plots/figure7.csv: {<<: *curve, x: budget, y: tokens}]

  report:
    cmd: stages/harness/run page:report
    deps: [artifacts/table1, artifacts/table2, artifacts/table3, artifacts/table6, artifacts/table7, artifacts/table8, artifacts/seeds_table,
      artifacts/transfer_table, artifacts/plus_table, artifacts/diagnostics, artifacts/figures, artifacts/grade, artifacts/teacher_traces,
      artifacts/labels, artifacts/train_pruner, artifacts/own_traces, artifacts/hra, artifacts/prune, artifacts/train_mcg, artifacts/dag,
      artifacts/train_bcr, artifacts/eval_bcr, artifacts/bfr_data, artifacts/train_bfr, artifacts/eval_bfr, artifacts/train,
      artifacts/answer, stages/page.py, stages/tables.py, *report, *pruning, *grading, *harness, *requirements, *init, *config, *console,
      *task, *store, *model]
    params: [experiment]
    outs: [artifacts/report/all, report/index.html: *plain]
