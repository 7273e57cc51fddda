# HER pushes a block to its goal. Without relabelling the same learner does not.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: her-push}
spec:
  parameters:
    algorithm: her
    env: FetchPush-v4
    relabel: {grid: [future, none]}
    hidden_sizes: [128, 128, 128]
    precision: bfloat16
    eval_every: 10000
    eval_episodes: 50
  seeds: [1]
  steps: 2e5
