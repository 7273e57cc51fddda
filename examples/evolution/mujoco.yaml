# CEM, ES and CMA-ES on MuJoCo with lagom's settings. A trial takes up to 640 million steps, so this is for a cluster.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: evolution-mujoco}
spec:
  parameters:
    env: {grid: [HalfCheetah-v5, Hopper-v5, Walker2d-v5, Swimmer-v5]}
    hidden_sizes: [64, 64]
    layer_norm: true
    normalize_obs: false
    population_size: 64
    candidate_episodes: 10
    sample_actions: true
    initial_mean: 0
    sigma: 1
  cases:
    - name: cem
      parameters:
        algorithm: cem
        elite_ratio: 0.2
        extra_variance: 0.01
        extra_variance_schedule: {value: {to: 0.1, end: 0.2}}
    - name: es
      parameters:
        algorithm: es
        antithetic: false
        lr: 0.01
        lr_schedule: constant
        sigma_schedule: {value: {to: 0.01, end: 0.45}}
    - name: cma-es
      parameters:
        algorithm: cma-es
        action_std: 0.5
  seeds: [1, 2, 3]
  unit: iterations
  steps: 1000
