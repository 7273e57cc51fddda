# What antithetic pairs and the rank transform each do for ES. A minute or two on a laptop.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: es-shaping}
spec:
  parameters:
    algorithm: es
    env: Acrobot-v1
    antithetic: {grid: [false, true]}
    rank_transform: {grid: [false, true]}
  seeds: [1, 2, 3]
  unit: iterations
  steps: 50
