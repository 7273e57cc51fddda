# CURIOUS (Colas et al., 2019) beside separate experts and flat HER, with 19 workers as one large batch.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: curious-fetch}
spec:
  parameters:
    algorithm: curious
    env: rlsweep/FetchTasks-v0
    env_kwargs.distractors: {grid: [0, 4, 7]}
    num_envs: 38
    batch_size: 4864
    cycles: 25
    eval_every: 190000
    eval_episodes: 50
  cases:
    - {name: curious, parameters: {structure: curious}}
    - {name: random-tasks, parameters: {structure: curious, task_selection: random}}
    - {name: experts, parameters: {structure: task_experts}}
    - {name: flat, parameters: {structure: flat}}
  seeds: [1, 2, 3]
  steps: 1.9e7
  resources: {requests: {cpu: 4, memory: 8Gi}}
