# The experiment of the PB2 paper (Parker-Holder et al., 2020).
# After each round, the worst of four members copies the best and perturbs its parameters.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: walker-pbt}
spec:
  parameters:
    algorithm: ppo
    env: BipedalWalker-v3
    hidden_sizes: [32, 32]
    kl_coef: 1.0
    minibatch_size: 128
    lr_schedule: constant
    gae_lambda: {uniform: [0.9, 1.0]}
    clip_range: {uniform: [0.1, 0.5]}
    lr: {uniform: [1e-5, 1e-3]}
    rollout_steps: {integer: [1000, 60000], step: 1000}
  samples: 4
  seeds: [0]
  steps: 1e6
  scheduler:
    pbt: {interval: 5e4}
