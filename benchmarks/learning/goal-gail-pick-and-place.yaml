# goalGAIL beside HER, with 20 demonstrations by the scripted expert.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: goal-gail-pick-and-place}
spec:
  parameters:
    algorithm: goal-gail
    env: rlsweep/PickAndPlace-v0
    mode: {grid: [goal-gail, her]}
    hidden_sizes: [64, 64]
    discriminator_sizes: [64, 64]
    discriminator_updates: 5
    eval_every: 10000
    eval_episodes: 50
  seeds: [1, 2, 3]
  steps: 1e5
