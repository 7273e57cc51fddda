# MPC. The first row of each history is the return of random actions.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: cheetah-mpc}
spec:
  parameters:
    algorithm: mpc
    env: HalfCheetah-v5
    max_episode_steps: 200
    precision: bfloat16
    num_envs: 5
    rollout_steps: 1000
    horizon: 10
    model_epochs: 12
  seeds: [1, 2, 3]
  steps: 1e4
