# The plainest policy gradient: no critic, no entropy bonus and no clipping.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: reinforce}
spec:
  parameters:
    algorithm: vpg
    env: CartPole-v1
    max_episode_steps: 300
    rollout_episodes: 1
    value_function: none
    lr: 1e-2
    lr_schedule: constant
    gamma: 0.995
    max_grad_norm: 0
    normalize_advantage: {grid: [true, false]}
  seeds: [1, 2, 3]
  unit: iterations
  steps: 1000
