# rlsweep submit examples/resumable/sweep.yaml --code examples/resumable --wait
# Delete a pod while it runs: its trial goes on from the iteration that it had reached.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: resumable}
spec:
  parameters:
    epsilon: {grid: [0.02, 0.1, 0.5]}
    pause: 0.2  # seconds an iteration, in place of real work
  seeds: [1, 2, 3]
  steps: 100
  unit: iterations
  trainer:
    command: [python, train.py]
    resumable: true
