# What the model-based algorithms are measured against: TRPO's defaults on the same task.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: cheetah-trpo}
spec:
  parameters:
    algorithm: trpo
    env: HalfCheetah-v5
    max_episode_steps: 200
  seeds: [1, 2, 3]
  steps: 5e5
