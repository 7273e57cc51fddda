# me-trpo.yaml, with predictions that are deliberately wrong.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: cheetah-me-trpo-biased}
spec:
  parameters:
    algorithm: me-trpo
    env: HalfCheetah-v5
    max_episode_steps: 200
    precision: bfloat16
    num_envs: 10
    imagined_starts: resets
    model_bias_range: {grid: [[0, 0.1], [0, 0.5]]}
    model_noise_std: 0.1
  seeds: [1, 2, 3]
  steps: 24000
