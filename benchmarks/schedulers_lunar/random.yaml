# Random search from the same draws as PBT and PB2: every member has finished training when its first round ends.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: lunar-random}
spec:
  parameters:
    algorithm: ppo
    env: LunarLanderContinuous-v3
    hidden_sizes: [32, 32]
    kl_coef: 1.0
    minibatch_size: 128
    lr_schedule: constant
    gae_lambda: {uniform: [0.9, 1.0]}
    clip_range: {uniform: [0.1, 0.5]}
    lr: {uniform: [1e-5, 1e-3]}
    rollout_steps: {integer: [1000, 60000], step: 1000}
  samples: 4
  seeds: [1, 2, 3, 4, 5]
  steps: 5e5
  scheduler:
    pbt: {interval: 499999}
  parallelism: 1
  trialsPerJob: 20
