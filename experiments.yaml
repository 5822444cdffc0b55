# `ctrlcot select NAME` writes one of these experiments into params.yaml. docs/params.md describes every key.

catalogue:
  hub: &hub {watch: stages/nothing-on-disk}

  models:
    smollm2-135m: &smollm2-135m {<<: *hub, model: HuggingFaceTB/SmolLM2-135M-Instruct, revision: main}
    smollm2-360m: &smollm2-360m {<<: *hub, model: HuggingFaceTB/SmolLM2-360M-Instruct, revision: main}
    olmo2-1b: &olmo2-1b {<<: *hub, model: allenai/OLMo-2-0425-1B-Instruct, revision: main}
    qwen3b: &qwen3b {<<: *hub, model: Qwen/Qwen2.5-3B-Instruct, revision: main}
    qwen7b: &qwen7b {<<: *hub, model: Qwen/Qwen2.5-7B-Instruct, revision: main}
    qwen14b: &qwen14b {<<: *hub, model: Qwen/Qwen2.5-14B-Instruct, revision: main}
    llama8b: &llama8b {<<: *hub, model: meta-llama/Llama-3.1-8B-Instruct, revision: main}
    pruner-large: &pruner-large {<<: *hub, model: microsoft/llmlingua-2-xlm-roberta-large-meetingbank, revision: main}
    pruner-base: &pruner-base {<<: *hub, model: microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank, revision: main}

  # Test sets, for a data set's `test` or `other_tests`.
  tests:
    svamp: &svamp
      hub: ChilleD/SVAMP
      split: train+test
      revision: main
      mirror: other/SVAMP.json
      columns: {question: [Body, Question]}
    aime24: &aime24 {hub: HuggingFaceH4/aime_2024, split: train, revision: main, mirror: other/aime24.jsonl}
    amc23: &amc23 {hub: math-ai/amc23, split: test, revision: main, mirror: other/amc23.jsonl}

  datasets:
    svamp: &svamp-set {<<: *hub, name: svamp, train: *svamp, validation_size: 100, test_size: 200}
    gsm8k: &gsm8k
      <<: *hub
      name: gsm8k
      train: {hub: openai/gsm8k, configs: [main], split: train, revision: main, mirror: gsm8k/train.jsonl}
      test: &gsm8k-test {hub: openai/gsm8k, configs: [main], split: test, revision: main, mirror: gsm8k/test.jsonl}
      validation_size: 200
    math: &math
      <<: *hub
      name: math500
      train:
        hub: EleutherAI/hendrycks_math
        configs: [algebra, counting_and_probability, geometry, intermediate_algebra, number_theory, prealgebra, precalculus]
        split: train
        revision: main
        mirror: math/train.jsonl
      test: {hub: HuggingFaceH4/MATH-500, split: test, revision: main, mirror: math/test.jsonl}
      validation_size: 200
    synthetic: &synthetic
      <<: *hub
      name: synthetic
      train: {synthetic: 400}
      train_size: 32
      validation_size: 8
      test_size: 30

  recipes:
    paper: &paper-recipe  # Table 5
      rank: 8
      alpha: 16
      learning_rate: 5.0e-5
      scheduler: cosine
      warmup_ratio: 0.1
      epochs: 3
      samples_per_step: 8
      max_length: 4096
      group_by_problem: false
    fast: &fast-recipe {<<: *paper-recipe, group_by_problem: true}
    # A few hundred samples give too few steps for Table 5's learning rate and batch to teach anything.
    small: &small-recipe {<<: *fast-recipe, learning_rate: 1.0e-3, samples_per_step: 2}
    # What ctrlcot-plus changes in a run's recipe, as in `options: {plus_recipe: *plus-recipe}`
    plus: &plus-recipe {learning_rate: 3.0e-4, epochs: 1, samples_per_step: 4, group_by_problem: true}

  ratio_sets:
    paper: &paper-ratios [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
    tokenskip: &tokenskip-ratios [0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
    wide: &wide-ratios [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]

  teachers:
    openai: &openai {model: gpt-5.5-2026-04-23}  # The paper's GPT-4 has been shut down.
    rules: &rules {model: rules, keep: 0.25}

  task: &task {thinking: null, grader: null}  # The paper's prompts. docs/tasks.md has the other keys.
  decoding: &decoding {engine: auto, dtype: auto}

  runs:
    paper: &run
      task: *task
      decoding: *decoding
      recipe: *paper-recipe
      seed: 42
      hra_cap: 2048
      ratios: *paper-ratios
      strengths: [High, Mid, Low]
      budgets: auto
      bfr_budgets: [50, 100, 150, 200, 250, 300, 350, 400, 450, 500]
      tokenskip_ratios: *tokenskip-ratios
      tokenskip_longest: 500
      tokenskip_scaled_cap: false
      llmlingua: {}
      options: {}
      # What follows is not part of Table 1.
      mild: &mild {strengths: [Low-, Low--], budgets: auto}
      strong: {strengths: [High+++, High++, High+], budgets: auto, tokenskip_ratios: *wide-ratios}
      lengths: auto
    gsm8k: &gsm8k-run {<<: *run, dataset: *gsm8k, cap: 512}
    math: &math-run {<<: *run, dataset: *math, cap: 1024, tokenskip_scaled_cap: true}
    small: &small-run
      <<: *run
      backbone: *smollm2-360m
      recipe: *small-recipe

  lpd:
    paper: &lpd  # Appendix C
      task: *task
      backbone: *qwen14b
      dataset: *math
      decoding: *decoding
      seed: 42
      cap: 1024
      samples: 1000
      teacher: *openai
      pruner: *pruner-large
      schedule: &lpd-schedule {learning_rate: 1.0e-5, scheduler: constant, warmup_ratio: 0.0, epochs: 10, samples_per_step: 10}
    small: &small-lpd
      <<: *lpd
      backbone: *smollm2-360m
      samples: 32
      teacher: *rules
      pruner: *pruner-base
      schedule: {<<: *lpd-schedule, learning_rate: 5.0e-5, epochs: 2, samples_per_step: 4}

  # Table 1's methods and no studies. A study runs each of its `runs` with each of its values.
  table1: &table1
    methods: {prompted: [lc-prompt, truncation], trained: [tokenskip]}
    ablations: &none {runs: [], each: []}
    min_ratios: *none
    seeds: *none
    sweeps: *none
    transfer: *none
    controls: *none

experiments:
  demo:
    <<: *table1
    name: demo
    note: A demonstration on synthetic data with a 360M model. It is not a result about the method.
    lpd:
      <<: *small-lpd
      task: &no-instruction {<<: *task, instruction: ""}  # Told to reason step by step, so small a model often never stops.
      dataset: *synthetic
      cap: 96
      samples: 16
    runs:
      demo:
        <<: *small-run
        task: *no-instruction
        dataset: *synthetic
        cap: 96
        hra_cap: 96
        ratios: [0.4, 1.0]
        strengths: [High, Low]  # So few samples teach a short and a long way to answer, and none between.
        budgets: {High: 5, Low: 32}
        bfr_budgets: [5, 12, 32]
    ablations: {runs: [demo], each: &parts [hra, lpd, dag]}
    min_ratios: {runs: [demo], each: [0.6]}
    seeds: {runs: [demo], each: [1, 2]}
    sweeps: {runs: [demo], each: &both [mild, strong]}

  gsm8k-mini:
    <<: *table1
    name: gsm8k-mini
    note: OLMo-2 1B, trained on 64 problems of GSM8K and tested on 100. With so few, an accuracy is good to about 9 points.
    lpd:
      <<: *small-lpd
      backbone: *olmo2-1b
      dataset: &gsm8k-slice
        <<: *gsm8k
        test: {<<: *gsm8k-test, rows: [500, 599]}
        train_size: 64
        validation_size: 8
      cap: 512
    runs:
      gsm8k-mini:
        <<: *small-run
        backbone: *olmo2-1b
        dataset: *gsm8k-slice
        recipe: {<<: [*plus-recipe, *paper-recipe]}
        cap: 512
        hra_cap: 512
        ratios: [0.4, 0.6, 0.8, 1.0]
        budgets: {High: 90, Mid: 110, Low: 130}  # About 0.5, 0.6 and 0.7 of what the model writes.
        bfr_budgets: [50, 90, 130]
    ablations: {runs: [gsm8k-mini], each: *parts}
    sweeps: {runs: [gsm8k-mini], each: *both}

  gsm8k-olmo:
    <<: *table1
    name: gsm8k-olmo
    note: OLMo-2 1B, trained on 400 problems of GSM8K and tested on 500.
    lpd:
      <<: *small-lpd
      backbone: *olmo2-1b
      dataset: &gsm8k-study
        <<: *gsm8k
        # The model was trained on the training file, so it is validated on other rows of the test file.
        validation: {<<: *gsm8k-test, rows: [600, 799]}
        test: {<<: *gsm8k-test, rows: [0, 499]}
        train_size: 400
      cap: 512
      samples: 80
    runs:
      gsm8k-olmo:
        <<: *small-run
        backbone: *olmo2-1b
        dataset: *gsm8k-study
        recipe: {<<: [*plus-recipe, *paper-recipe]}
        cap: 512
        hra_cap: 512
        ratios: [0.4, 0.6, 0.8, 1.0]
        strengths: [High]
        budgets: {High: 100, Low: 140}  # 0.5 and 0.7 of what the model writes on the validation rows
        bfr_budgets: [60, 100, 140]
        lengths: {High: 100}
        options: {fs_bon_samples: 2}
    methods:
      prompted: [lc-prompt, truncation, original-limited, concise-examples]
      trained: [tokenskip, fs-bon, reference-sft]

  study:
    <<: *table1
    name: study
    note: SmolLM2-360M-Instruct on SVAMP, trained on 160 problems.
    lpd:
      <<: *small-lpd
      dataset: &svamp-slice {<<: *svamp-set, train_size: 160}
      decoding: &bfloat16 {<<: *decoding, dtype: bfloat16}  # Table 5's, on a CPU too
      cap: 256
      samples: 80
    runs:
      study:
        <<: *small-run
        dataset: *svamp-slice
        decoding: *bfloat16
        recipe: {<<: *small-recipe, epochs: 2, samples_per_step: 4}
        cap: 256
        hra_cap: 256
        ratios: [0.4, 0.6, 0.8, 1.0]
        strengths: [High, Low]
        budgets: {High++: auto}
        lengths: {High+++: auto, High++: auto}
        bfr_budgets: [15, 40, 80, 150]
    methods: {prompted: [lc-prompt, truncation], trained: [tokenskip, plus]}
    ablations: {runs: [study], each: *parts}
    sweeps: {runs: [study], each: *both}
    controls: {runs: [study], each: [original-limited, chain-of-draft, tokenskip-matched, hra-alone]}

  paper-7b: &paper-7b
    <<: *table1
    name: paper-7b
    note: The pruner's traces come from the 7B backbone. The paper's come from 14B, which does not fit 24 GB.
    lpd: {<<: *lpd, backbone: *qwen7b}
    runs: &runs-7b  # Budgets are Table 10's.
      qwen7b-gsm8k:
        <<: *gsm8k-run
        backbone: *qwen7b
        budgets: {High: 125, Mid: 150, Low: 175}
        mild: {<<: *mild, budgets: {Low-: 200, Low--: 250}}
      qwen7b-math:
        <<: *math-run
        backbone: *qwen7b
        budgets: {High: 150, Mid: 200, Low: 400}
        mild: {<<: *mild, budgets: {Low-: 400, Low--: 450}}
    ablations: {runs: &both-7b [qwen7b-gsm8k, qwen7b-math], each: *parts}
    min_ratios: {runs: [qwen7b-math], each: [0.1, 0.2, 0.4, 0.5]}
    sweeps: {runs: *both-7b, each: *both}

  paper:
    <<: *paper-7b
    name: paper
    note: ""
    lpd: *lpd
    runs:
      <<: *runs-7b
      qwen3b-gsm8k: {<<: *gsm8k-run, backbone: *qwen3b, budgets: {High: 125, Mid: 150, Low: 200}}
      qwen3b-math: {<<: *math-run, backbone: *qwen3b, budgets: {High: 200, Mid: 250, Low: 300}}
      qwen14b-gsm8k:
        <<: *gsm8k-run
        backbone: *qwen14b
        budgets: {High: 125, Mid: 175, Low: 200}
        mild: {<<: *mild, budgets: {Low-: 175, Low--: 200}}  # As printed, though they repeat Mid and Low.
      qwen14b-math:
        <<: *math-run
        backbone: *qwen14b
        budgets: {High: 200, Mid: 250, Low: 350}
        mild: {<<: *mild, budgets: {Low-: 400, Low--: 450}}
    sweeps: {runs: [qwen7b-gsm8k, qwen7b-math, qwen3b-gsm8k, qwen3b-math, qwen14b-gsm8k, qwen14b-math], each: *both}

  paper-llama:
    <<: *table1
    name: paper-llama
    note: ""
    lpd: *lpd
    runs:
      llama8b-gsm8k:
        <<: *gsm8k-run
        backbone: *llama8b
        budgets: {High: 50, Mid: 75, Low: 100}
        # As TokenSkip calls LLMLingua-2 for Llama.
        llmlingua: &llama-llmlingua {force_tokens: [Step, ":"], force_reserve_digit: true, drop_consecutive: true}
      llama8b-math:
        <<: *math-run
        backbone: *llama8b
        budgets: {High: 100, Mid: 150, Low: 200}
        llmlingua: *llama-llmlingua
    sweeps: {runs: [llama8b-gsm8k, llama8b-math], each: *both}
