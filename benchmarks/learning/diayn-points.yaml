# DIAYN finds five places to which to carry an object.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: diayn-points}
spec:
  parameters:
    algorithm: diayn
    env: rlsweep/PointObject-v0
    object_features: [2, 3]
    hidden_sizes: [64, 64]
    classifier_sizes: [32, 32]
    batch_size: 128
    num_envs: 8
    gamma: 0.9
    tau: 0.3
    action_l2: 0.1
    eval_every: 20000
    eval_episodes: 20
  seeds: [1, 2, 3]
  steps: 1.2e5
