# Does memory help? The same policy gradient with and without an LSTM.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: vpg-lstm}
spec:
  parameters:
    algorithm: vpg
    env: {grid: [rlsweep/BlindCartPole-v0, Hopper-v5]}
    num_envs: 16
    rollout_steps: 1024
    entropy_coef: 0.01
  cases:
    - {name: mlp, parameters: {}}
    - {name: lstm, parameters: {lstm_size: 128, hidden_sizes: []}}
  seeds: [1, 2, 3]
  steps: 1e6
