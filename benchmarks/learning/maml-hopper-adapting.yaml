# Each policy of maml-hopper.yaml in 5 sampled robots: without adaptation, and after each of 3 steps.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: maml-hopper-adapting}
spec:
  startFrom: {sweep: maml-hopper}
  parameters:
    adapt_only: true
    env_kwargs.task_seed: {integer: [0, 999], count: 5}
    episodes_per_task: 40
  steps: 4
  unit: iterations
