# Cassie learns to walk with TRPO, under 16 rewards, each with fixed and with learned gains.
# A trial is 250 million steps, nearly all of it physics, so each gets four CPUs to step its environments on.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: cassie}
spec:
  parameters:
    algorithm: trpo
    env: rlsweep/Cassie-v0
    env_kwargs.fixed_gains: {grid: [true, false]}
    env_kwargs.stability_cost_coef: {grid: [0, 0.01]}
    env_kwargs.ctrl_cost_coef: {grid: [0, 0.0005, 0.001, 0.005]}
    env_kwargs.alive_bonus: {grid: [0, 1]}
    hidden_sizes: [64, 64]
    max_kl: 0.02
    gamma: 0.99
    gae_lambda: 1
    value_function: linear
    cg_damping: 1e-5
    fisher_stride: 1
    rollout_steps: 50000
    num_envs: 20
  seeds: [1, 2, 3]
  steps: 5000
  unit: iterations
  objective:
    # By default every difference in env_kwargs makes a task. This ranks the two kinds of gains within each reward.
    groupBy: [env_kwargs.stability_cost_coef, env_kwargs.ctrl_cost_coef, env_kwargs.alive_bonus]
  trialsPerJob: 4
  resources: {limits: {nvidia.com/gpu: 1, cpu: 16, memory: 16Gi}}
