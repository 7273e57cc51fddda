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
    discriminator_updates: 10
    max_episode_steps: 40   # the expert needs about 17
    num_envs: 2
    batch_size: 128
    expert_batch_size: 64
    gamma: 0.9
    action_l2: 0.1
    still_weight: 1
    eval_every: 25000
    eval_episodes: 100
  seeds: [1, 2, 3]
  steps: 5e4
