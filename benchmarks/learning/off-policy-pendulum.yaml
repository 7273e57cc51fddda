# How well DDPG, TD3 and SAC learn Pendulum with their default networks, in both precisions.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: off-policy-pendulum}
spec:
  parameters:
    algorithm: {grid: [ddpg, td3, sac]}
    env: Pendulum-v1
    precision: {grid: [bfloat16, float32]}
    lr: 1e-3
    eval_every: 5000
    eval_episodes: 50
  seeds: [1, 2, 3]
  steps: 2e4
  objective: {metric: eval_return, goal: maximize}
