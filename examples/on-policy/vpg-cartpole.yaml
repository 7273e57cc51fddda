# REINFORCE against actor-critic, with one update after each episode.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: vpg-cartpole}
spec:
  parameters:
    algorithm: vpg
    env: CartPole-v1
    rollout_episodes: 1
    value_function: {grid: [none, mlp]}
    lr: 1e-3
    entropy_coef: 0.01
    eval_episodes: 10
  seeds: [1, 2, 3]
  unit: iterations
  steps: 4000
  objective: {metric: eval_return, goal: maximize}
