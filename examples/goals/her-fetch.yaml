# HER on the four Fetch tasks, at the size of Plappert et al. (2018): their 19 workers become one large batch.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: her-fetch}
spec:
  parameters:
    algorithm: her
    env: {grid: [FetchReach-v4, FetchPush-v4, FetchSlide-v4, FetchPickAndPlace-v4]}
    relabel: {grid: [future, final, none]}
    num_envs: 38
    batch_size: 4864
    cycles: 50
    relative_goals: false
    still_weight: 1
    eval_every: 95000
    eval_episodes: 380
  seeds: [1, 2, 3, 4, 5]
  steps: 4.75e6
  resources: {requests: {cpu: 4, memory: 8Gi}}
