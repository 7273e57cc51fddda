# How well PPO learns with its default settings.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: ppo-mujoco}
spec:
  parameters:
    algorithm: ppo
    env: {grid: [HalfCheetah-v5, Hopper-v5, Walker2d-v5]}
  seeds: [1, 2, 3, 4, 5]
  steps: 1e6
