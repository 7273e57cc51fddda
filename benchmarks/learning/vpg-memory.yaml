# VPG with and without an LSTM, on a CartPole that hides its velocities.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: vpg-memory}
spec:
  parameters:
    algorithm: vpg
    env: rlsweep/BlindCartPole-v0
    num_envs: 16
    rollout_steps: 512
  cases:
    - {name: mlp, parameters: {}}
    - {name: lstm, parameters: {lstm_size: 32, hidden_sizes: []}}
  seeds: [1, 2, 3]
  steps: 5e5
