# MB-MPO at full size, with the PPO outer step and with the paper's: 400,000 imagined steps in each meta-step.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: mb-mpo}
spec:
  parameters:
    algorithm: mb-mpo
    env: Walker2d-v5
    max_episode_steps: 200
    warmup_steps: 5000
    rollout_steps: 4000
    weight_norm: true
    confine: false
    model_batch_size: 500
    first_model_epochs: 500
    model_epochs: 500
    num_tasks: 20
    episodes_per_task: 50
    imagined_starts: resets
    horizon: 200
    inner_lr: 1e-3
    initial_std: 1
    gamma: 0.99
    gae_lambda: 1
  cases:
    - name: ppo
      parameters:
        outer_step: ppo
        model_hidden_sizes: [512, 512, 512]
        persistence: 0.95
        policy_updates: {grid: [5, 15, 25]}
        clip_range: {grid: [0.5, 0.7]}
        kl_target: {grid: [0.003, 0.01, 0.03]}
        kl_coef: 1e-10
        lr: 1e-3
        epochs: 8
    - name: trpo
      parameters:
        outer_step: trpo
        model_hidden_sizes: [512, 512]
        persistence: 0.99
        policy_updates: 30
        max_kl: 0.01
        cg_damping: 1e-5
        fisher_stride: 1
  seeds: [1, 2, 3]
  steps: 500
  unit: iterations
  resources: {limits: {nvidia.com/gpu: 1, cpu: 4, memory: 16Gi}}
  trialsPerJob: 4
