site_name: optmdp
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start: index.md
  - Your own problem:
      - MDPs: mdps.md
      - Adversaries: adversaries.md
      - Feedback: feedback.md
      - Agents and policies: agent.md
      - Evaluating a policy from a log: evaluate.md
      - Plug-ins: extending.md
  - Guides:
      - Models and backends: backends.md
      - Changing the logdet step: variants.md
      - A model of your own: own-model.md
      - Comparing backends: comparison.md
      - Verifying lemmas: verify.md
      - Experiments: experiments.md
      - Tuning and attacking: tuning.md
  - Learners:
      - Algorithm 3: logdet-ftrl.md
      - Algorithm 2: exp-weights.md
      - Real series, with tracker: tracker.md
      - The earlier algorithms: rivals.md
  - Reference:
      - Commands and Python: reference.md
      - Certificates: certificates.md
      - From paper to code: paper.md
      - Architecture: architecture.md
  - Measured:
      - The study: study.md
      - The lemmas: lemmas.md
      - Benchmarks: benchmarks.md
