# DIAYN finds five places to which to carry an object.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: diayn-points}
spec:
  parameters:
    algorithm: diayn
    env: rlsweep/PointObject-v0
    hidden_sizes: [64, 64]
    classifier_sizes: [32, 32]
    batch_size: 128
    updates: 20
    eval_every: 5000
    eval_episodes: 20
  seeds: [1, 2, 3]
  steps: 5e4
