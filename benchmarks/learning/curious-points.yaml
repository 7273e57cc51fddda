# CURIOUS beside flat HER, on two tasks that can be learned and four that cannot.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: curious-points}
spec:
  parameters:
    algorithm: curious
    env: rlsweep/PointTasks-v0
    structure: {grid: [curious, flat]}
    hidden_sizes: [64, 64]
    batch_size: 128
    num_envs: 4
    updates: 40
    gamma: 0.9
    tau: 0.2
    action_l2: 0.3
    hindsight_cloning: 1
    self_test_rate: 0.2
    queue_length: 15
    eval_every: 20000
    eval_episodes: 50
  seeds: [1, 2, 3]
  steps: 1e5
