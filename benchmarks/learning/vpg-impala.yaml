# How well VPG and IMPALA learn with their default settings.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: vpg-impala}
spec:
  parameters:
    algorithm: {grid: [vpg, impala]}
    env: {grid: [CartPole-v1, Hopper-v5]}
  seeds: [1, 2, 3]
  steps: 5e5
