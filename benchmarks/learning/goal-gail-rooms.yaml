# goalGAIL beside GAIL and HER, with 20 demonstrations by the planner.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: goal-gail-rooms}
spec:
  parameters:
    algorithm: goal-gail
    env: rlsweep/FourRooms-v0
    mode: {grid: [goal-gail, gail, her]}
    hidden_sizes: [64, 64]
    discriminator_sizes: [64, 64]
    discriminator_updates: 10
  seeds: [1, 2, 3]
  steps: 1.5e5
