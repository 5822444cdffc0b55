# What runs now. Edit it, or take another experiment with `ctrlcot select`. docs/params.md has every key.

experiment:
  name: demo
  note: A demonstration on synthetic data with a 360M model. It is not a result about the method.
  lpd:
    task: {thinking: null, grader: null, instruction: ''}
    backbone: {watch: stages/nothing-on-disk, model: HuggingFaceTB/SmolLM2-360M-Instruct, revision: main}
    dataset:
      watch: stages/nothing-on-disk
      name: synthetic
      train: {synthetic: 400}
      train_size: 32
      validation_size: 8
      test_size: 30
    decoding: {engine: auto, dtype: auto}
    seed: 42
    cap: 96
    samples: 16
    teacher: {model: rules, keep: 0.25}
    pruner: {watch: stages/nothing-on-disk, model: microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank, revision: main}
    schedule: {learning_rate: 5e-05, scheduler: constant, warmup_ratio: 0.0, epochs: 2, samples_per_step: 4}
  runs:
    demo:
      task: {thinking: null, grader: null, instruction: ''}
      decoding: {engine: auto, dtype: auto}
      recipe: {rank: 8, alpha: 16, learning_rate: 0.001, scheduler: cosine, warmup_ratio: 0.1, epochs: 3, samples_per_step: 2, max_length: 4096, group_by_problem: true}
      seed: 42
      hra_cap: 96
      ratios: [0.4, 1.0]
      strengths: [High, Low]
      budgets: {High: 5, Low: 32}
      bfr_budgets: [5, 12, 32]
      tokenskip_ratios: [0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
      tokenskip_longest: 500
      tokenskip_scaled_cap: false
      llmlingua: {}
      options: {}
      mild:
        strengths: [Low-, Low--]
        budgets: auto
      strong:
        strengths: [High+++, High++, High+]
        budgets: auto
        tokenskip_ratios: [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
      lengths: auto
      backbone: {watch: stages/nothing-on-disk, model: HuggingFaceTB/SmolLM2-360M-Instruct, revision: main}
      dataset:
        watch: stages/nothing-on-disk
        name: synthetic
        train: {synthetic: 400}
        train_size: 32
        validation_size: 8
        test_size: 30
      cap: 96
  methods:
    prompted: [lc-prompt, truncation]
    trained: [tokenskip]
  ablations:
    runs: [demo]
    each: [hra, lpd, dag]
  min_ratios:
    runs: [demo]
    each: [0.6]
  seeds:
    runs: [demo]
    each: [1, 2]
  sweeps:
    runs: [demo]
    each: [mild, strong]
  transfer:
    runs: []
    each: []
  controls:
    runs: []
    each: []

resources:
  batch_size:
  memory_gb:
  gpus_per_stage: 1
  concurrency: 8
  checkpoint_seconds: 120
  launcher: ''
  report_to: []

selected: 'd14fedce86f7ecfdb5a63dc56c83b76d'
