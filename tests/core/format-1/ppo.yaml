apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: ppo}
spec:
  parameters: {algorithm: ppo, env: CartPole-v1, hidden_sizes: [4], rollout_steps: 64, epochs: 1}
  seeds: [1, 2]
  steps: 256
  snapshots: {every: 128}
  parallelism: 1
