# What MAML is compared with: one policy for all the robots, each episode having physics of its own.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: trpo-randomized}
spec:
  parameters:
    algorithm: trpo
    env: {grid: [rlsweep/RandomWalker2d-v0, rlsweep/RandomHopper-v0]}
    env_kwargs.log_scale_limit: {grid: [0.1, 0.3, 0.5, 2.0]}
    max_episode_steps: 100
    num_envs: 20
    rollout_steps: 160000
    value_function: linear
    gae_lambda: 1
    initial_std: 1
    cg_damping: 1e-5
    fisher_stride: 1
  seeds: [1, 2, 3]
  steps: 301
  unit: iterations
  resources: {limits: {nvidia.com/gpu: 1, cpu: 4, memory: 16Gi}}
  trialsPerJob: 4
