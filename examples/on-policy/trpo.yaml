# TRPO with the line search and the value function of two libraries, garage and OpenAI Baselines.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: trpo}
spec:
  parameters:
    algorithm: trpo
    env: {grid: [HalfCheetah-v5, Hopper-v5, Walker2d-v5, Swimmer-v5]}
    hidden_sizes: [32, 32]
    rollout_steps: 1024
    gae_lambda: 0.97
    initial_std: 1
    value_minibatch_size: 64
  cases:
    - name: garage
      parameters:
        cg_damping: 1e-5
        fisher_stride: 1
        value_function: {grid: [linear, gaussian]}
        value_lr: 2.5e-4
        value_epochs: 10
    - name: baselines
      parameters: {backtracks: 10, backtrack_ratio: 0.5, kl_slack: 1.5, value_epochs: 5}
  seeds: [1, 2, 3]
  steps: 1e6
