# MUSIC (Zhao et al., 2021) with no task: 16 workers, as one large batch, for 50 epochs.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: music-fetch}
spec:
  parameters:
    algorithm: music
    env: {grid: [FetchPush-v4, FetchSlide-v4, FetchPickAndPlace-v4]}
    learner: sac
    num_envs: 32
    batch_size: 4096
    cycles: 50
  seeds: [1, 2, 3]
  steps: 4e6
  resources: {requests: {cpu: 4, memory: 8Gi}}
