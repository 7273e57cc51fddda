# ME-TRPO at full size, with sound models and with deliberately corrupted ones.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: me-trpo}
spec:
  parameters:
    algorithm: me-trpo
    env: HalfCheetah-v5
    max_episode_steps: 100
    warmup_steps: 0
    rollout_steps: 4000
    buffer_size: 160000
    model_hidden_sizes: [512, 512]
    confine: false
    model_batch_size: 500
    first_model_epochs: 1000
    model_epochs: 1000
    persistence: 0.95
    policy_updates: 30
    imagined_starts: resets
    imagined_episodes: 1000
    horizon: 100
    initial_std: 1
    gamma: 0.99
    gae_lambda: 1
    max_kl: 0.01
    cg_damping: 1e-5
    fisher_stride: 1
  cases:
    - name: sound
    - name: corrupted
      parameters:
        model_bias_range: {grid: [[0, 0.1], [0, 0.5], [0, 1]]}
        model_noise_std: {grid: [0, 0.1]}
        redraw_model_bias: {grid: [true, false]}
  seeds: [1, 2, 3]
  steps: 40
  unit: iterations
  resources: {limits: {nvidia.com/gpu: 1, cpu: 4, memory: 16Gi}}
  trialsPerJob: 4
