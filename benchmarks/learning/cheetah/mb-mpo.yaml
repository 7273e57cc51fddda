# MB-MPO's defaults, with rollouts from resets alone: a cheetah that fell on its back is no place to start.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: cheetah-mb-mpo}
spec:
  parameters:
    algorithm: mb-mpo
    env: HalfCheetah-v5
    max_episode_steps: 200
    precision: bfloat16
    num_envs: 10
    outer_step: trpo
    imagined_starts: resets
  seeds: [1, 2, 3]
  steps: 4e4
