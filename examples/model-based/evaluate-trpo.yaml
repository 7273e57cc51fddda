# Every trial of trpo-randomized.yaml in the same 5 environments: the return at first, and after each of 30 steps.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: evaluate-trpo}
spec:
  startFrom: {sweep: trpo-randomized}    # for a local run, its folder
  parameters:
    env_kwargs.task_seed: {integer: [0, 999], count: 5}
    rollout_episodes: 200
  steps: 31
  unit: iterations
  resources: {limits: {nvidia.com/gpu: 1, cpu: 4, memory: 16Gi}}
  trialsPerJob: 4
