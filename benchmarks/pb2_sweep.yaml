# The population that table.py times. pb2_ray.py gets the same settings from this file.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: pb2-speed}
spec:
  parameters:
    algorithm: ppo
    env: LunarLanderContinuous-v3
    hidden_sizes: [32, 32]
    minibatch_size: 128
    epochs: 10
    lr_schedule: constant
    gae_lambda: {uniform: [0.9, 1.0]}
    clip_range: {uniform: [0.1, 0.5]}
    lr: {uniform: [1.0e-5, 1.0e-3]}
    rollout_steps: {integer: [1000, 10000], step: 1000}
  samples: 4
  seeds: [0]
  steps: 100000
  scheduler:
    pb2: {interval: 25000}
