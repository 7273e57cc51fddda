# The four-rooms experiment of Ding et al. (2019), with their settings.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: goal-gail-rooms}
spec:
  parameters:
    algorithm: goal-gail
    env: rlsweep/FourRooms-v0
    mode: {grid: [goal-gail, gail, her, her-bc, bc]}
    goal_weight: {expr: "1 if mode in ['her', 'her-bc'] else 0"}
    bc_weight: {expr: "0.1 if mode == 'her-bc' else 1"}
    goal_pool: 300
    gamma: {expr: "1 - 1 / 300"}
    updates: 200
    discriminator_updates: 100
    lr: 1e-4
    tau: 0.05
    action_l2: 0
    gradient_penalty: 10
    relative_goals: false
    still_weight: 1
    cycles: 50
    eval_every: 150000
  seeds: [1, 2, 3]
  steps: 3e6
