# The pick-and-place experiment of Ding et al. (2019), with their settings, and with a clumsy expert too.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: goal-gail-pick-and-place}
spec:
  parameters:
    algorithm: goal-gail
    env: rlsweep/PickAndPlace-v0
    mode: {grid: [goal-gail, gail, her, her-bc, bc]}
    expert_random_rate: {grid: [0, 0.5], when: "mode != 'her'"}
    gamma: 0.99
    lr: 1e-4
    tau: 0.05
    action_l2: 0
    gradient_penalty: 10
    relative_goals: false
    still_weight: 1
    cycles: 50
    eval_every: 100000
    eval_episodes: 100
  seeds: [1, 2, 3]
  steps: 3e6
