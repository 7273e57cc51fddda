# MUSIC in aid of a task: as a bonus, and as a priority in replay. For a start from music-fetch, add `startFrom`.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: music-task}
spec:
  parameters:
    algorithm: music
    env: FetchPickAndPlace-v4
    learner: sac
    task_weight: 1
    num_envs: 32
    batch_size: 4096
    cycles: 50
    eval_episodes: 100
  cases:
    - {name: bonus, parameters: {control_reward: true}}
    - {name: priority, parameters: {control_reward: false, prioritize: true}}
    - {name: neither, parameters: {control_reward: false}}
  seeds: [1, 2, 3]
  steps: 4e6
  resources: {requests: {cpu: 4, memory: 8Gi}}
