# Both VAEs on all of MNIST, which the first trial downloads. `rlsweep report` shows their reconstructions and samples.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: vae-mnist}
spec:
  parameters:
    algorithm: vae
    architecture: {grid: [dense, conv]}
  seeds: [1, 2, 3]
  unit: iterations
  steps: 100
