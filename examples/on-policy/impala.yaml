# How stale may IMPALA's actors be? Two of them, with segments of 200 steps.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: impala}
spec:
  parameters:
    algorithm: impala
    env: Hopper-v5
    num_envs: 2
    rollout_steps: 400
    policy_lag: {grid: [0, 1, 4, 16]}
    lr: 7e-4
    lr_schedule: constant
    gae_lambda: 1
    entropy_coef: 0.01
  seeds: [1, 2, 3]
  steps: 1e6
