# MAML's defaults where adapting is necessary: the goal is hidden, and standing still pays -20.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: maml-goal}
spec:
  parameters:
    algorithm: maml
    env: rlsweep/HiddenGoal-v0
  seeds: [1, 2, 3]
  steps: 30
  unit: iterations
