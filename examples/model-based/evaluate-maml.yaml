# Every trial of maml.yaml in 5 sampled environments: the return without adaptation, and after each of 5 steps.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: evaluate-maml}
spec:
  startFrom: {sweep: maml}    # for a local run, its folder
  parameters:
    adapt_only: true
    env_kwargs.task_seed: {integer: [0, 999], count: 5}
    episodes_per_task: 200
  steps: 6
  unit: iterations
  resources: {limits: {nvidia.com/gpu: 1, cpu: 4, memory: 16Gi}}
  trialsPerJob: 4
