apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: trpo-cassie}
spec:
  parameters:
    algorithm: trpo
    env: rlsweep/Cassie-v0
    rollout_steps: 1024
    max_kl: 0.05
    # So small a rollout needs all its steps for the Fisher matrix, and more updates of the value network.
    fisher_stride: 1
    value_epochs: 10
    value_minibatch_size: 128
    gae_lambda: 0.9
  seeds: [1, 2, 3]
  steps: 1.5e5
