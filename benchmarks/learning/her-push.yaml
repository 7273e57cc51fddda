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
    num_envs: 8
    batch_size: 512
    gamma: 0.95
    tau: 0.1
    action_l2: 0.5
    hindsight_cloning: 1
    eval_every: 20000
    eval_episodes: 40
  seeds: [1]
  steps: 2.4e5
