# The Shadow Hand turns an egg, with and without its touch sensors. `rlsweep play --touch` charts them.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: her-hand}
spec:
  parameters:
    algorithm: her
    env: {grid: [HandManipulateEggRotate-v1, HandManipulateEggRotate_ContinuousTouchSensors-v1]}
    num_envs: 38
    batch_size: 4864
    cycles: 50
    eval_every: 190000
    eval_episodes: 380
  seeds: [1, 2, 3]
  steps: 3.8e7
  resources: {requests: {cpu: 4, memory: 8Gi}}
