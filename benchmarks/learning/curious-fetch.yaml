# CURIOUS on the Fetch arm, for long enough to learn the first of its tasks. Four of the eight are distractors.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: curious-fetch}
spec:
  parameters:
    algorithm: curious
    env: rlsweep/FetchTasks-v0
    hidden_sizes: [64, 64]
    updates: 40
    gamma: 0.9
    tau: 0.2
    action_l2: 0.3
    hindsight_cloning: 1
    self_test_rate: 0.3
    queue_length: 10
    eval_every: 60000
    eval_episodes: 20
  seeds: [1, 2, 3]
  steps: 6e4
