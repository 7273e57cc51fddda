# The sweep that ppo_speed.py times. Stable-Baselines3 gets the same settings from this file.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: ppo-speed}
spec:
  parameters:
    algorithm: ppo
    env: HalfCheetah-v5
    lr: {grid: [3.0e-5, 1.0e-4, 3.0e-4, 1.0e-3]}
    rollout_steps: 2048
    minibatch_size: 64
    epochs: 10
    hidden_sizes: [64, 64]
  seeds: [1, 2, 3, 4]
  steps: 20480
