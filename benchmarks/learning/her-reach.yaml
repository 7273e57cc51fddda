# HER reaches a point with the gripper.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: her-reach}
spec:
  parameters:
    algorithm: her
    env: FetchReach-v4
    hidden_sizes: [64, 64]
    eval_every: 2000
    eval_episodes: 50
  seeds: [1, 2, 3]
  steps: 2e4
