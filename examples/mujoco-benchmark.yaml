# Four algorithms with their default settings over seven tasks. `rlsweep report` draws each task's curves.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: mujoco-benchmark}
spec:
  parameters:
    algorithm: {grid: [vpg, trpo, ppo, ddpg]}
    env:
      grid:
        - HalfCheetah-v5
        - Hopper-v5
        - Walker2d-v5
        - Swimmer-v5
        - Reacher-v5
        - InvertedPendulum-v5
        - InvertedDoublePendulum-v5
  seeds: [1, 2, 3, 4, 5]
  steps: 1e6
  objective: {metric: return, goal: maximize}
