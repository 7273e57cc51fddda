# MUSIC moves an object with no task. The second case trains at random: see its `object_travel`.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: music-points}
spec:
  parameters:
    algorithm: music
    env: rlsweep/PointObject-v0
    object_features: [2, 3]
    hidden_sizes: [64, 64]
    batch_size: 128
    updates: 20
    eval_every: 5000
    eval_episodes: 50
  cases:
    - {name: music, parameters: {}}
    - {name: random, parameters: {random_action_rate: 1, updates: 1, lr: 0}}
  seeds: [1, 2, 3]
  steps: 2e4
