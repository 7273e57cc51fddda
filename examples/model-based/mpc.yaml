# Random shooting through an ensemble, at full size: each real step takes 10,000 predictions.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: mpc}
spec:
  parameters:
    algorithm: mpc
    env: HalfCheetah-v5
    max_episode_steps: {grid: [200, 500]}
    ensemble_size: {grid: [5, 10]}
    candidates: 1000
    horizon: 10
    num_envs: 4
    warmup_steps: 4000
    rollout_steps: 4000
    buffer_size: 3e5
    model_hidden_sizes: [512, 512]
    weight_norm: true
    confine: false
    model_batch_size: 500
    first_model_epochs: 200
    model_epochs: 200
    persistence: 0.99
  seeds: [1, 2, 3]
  steps: 100
  unit: iterations
  resources: {limits: {nvidia.com/gpu: 1, cpu: 4, memory: 16Gi}}
  trialsPerJob: 4
