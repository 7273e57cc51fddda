# DDPG with garage's settings: small networks, Ornstein-Uhlenbeck noise, and 50 updates after every 100 steps.
# Its discount of 0.9 is too short-sighted for locomotion, so 0.99 runs beside it.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: ddpg-garage}
spec:
  parameters:
    algorithm: ddpg
    env: {grid: [HalfCheetah-v5, Hopper-v5, Walker2d-v5]}
    gamma: {grid: [0.9, 0.99]}
    hidden_sizes: [64, 64]
    lr: 1e-4
    value_lr: 1e-3
    tau: 0.01
    actor_delay: 1
    noise: ornstein-uhlenbeck
    noise_std: 0.2
    train_every: 100
    updates_per_step: 0.5
    rollout_steps: 2000
  seeds: [1, 2, 3]
  steps: 1e6
