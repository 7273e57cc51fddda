# MAML on robots with randomised physics, at full size: up to 160,000 steps in each iteration.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: maml}
spec:
  parameters:
    algorithm: maml
    env: {grid: [rlsweep/RandomWalker2d-v0, rlsweep/RandomHopper-v0]}
    env_kwargs.log_scale_limit: {grid: [0.1, 0.3, 0.5, 2.0]}
    max_episode_steps: 100
    num_tasks: 40
    episodes_per_task: 20
    inner_lr: {grid: [0.001, 0.01, 0.1]}
    initial_std: 1
    cg_damping: 1e-5
    fisher_stride: 1
  seeds: [1, 2, 3]
  steps: 301
  unit: iterations
  resources: {limits: {nvidia.com/gpu: 1, cpu: 4, memory: 16Gi}}
  trialsPerJob: 4
