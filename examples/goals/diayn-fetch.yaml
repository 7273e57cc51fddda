# DIAYN's skills, told apart by where they put the block. `rlsweep play --record videos/` films each.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: diayn-fetch}
spec:
  parameters:
    algorithm: diayn
    env: FetchPickAndPlace-v4
    learner: sac
    num_skills: {grid: [2, 3, 5]}
    skill_reward_scale: {expr: "1.0 if num_skills == 2 else 0.75 if num_skills == 3 else 0.5"}
    num_envs: 32
    batch_size: 4096
    cycles: 50
  seeds: [1, 2, 3]
  steps: 4e6
  resources: {requests: {cpu: 4, memory: 8Gi}}
