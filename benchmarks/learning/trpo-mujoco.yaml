# How well TRPO learns with its default settings.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: trpo-mujoco}
spec:
  parameters:
    algorithm: trpo
    env: {grid: [HalfCheetah-v5, Hopper-v5, Walker2d-v5]}
  seeds: [1, 2, 3]
  steps: 1e6
