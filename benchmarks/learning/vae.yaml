# How well both VAEs learn from 4,000 digits, measured on 1,000 others. docs/vae.md says where to get the file.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: vae}
spec:
  parameters:
    algorithm: vae
    data: mnist_5k.csv.gz
  cases:
    - {name: dense, parameters: {architecture: dense}}
    - {name: conv, parameters: {architecture: conv}, steps: 16}
  seeds: [1, 2, 3]
  unit: iterations
  steps: 40
