name: My PPO
project: walkers
program: train.py
method: bayes
run_cap: 12
metric: {name: charts/return, goal: maximize, target: 500}
early_terminate: {type: hyperband, min_iter: 3}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-5, max: 1e-2}
  decay: {distribution: log_uniform, min: -2, max: 0}
  width: {distribution: q_uniform, min: 30, max: 130, q: 32}
  layers: {min: 1, max: 3}
  dropout: {min: 0.0, max: 1.0}
  anneal: {values: [true, false]}
  label: {value: "1e-3"}
  steps: {value: 100}
  seed: {values: [1, 2]}
  optimizer:
    parameters:
      name: {values: [adam, sgd], probabilities: [0.9, 0.1]}
