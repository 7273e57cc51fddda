# DDPG beside TD3, with the settings of CleanRL's benchmark.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: ddpg-td3}
spec:
  parameters:
    algorithm: {grid: [ddpg, td3]}
    env: {grid: [HalfCheetah-v5, Hopper-v5, Walker2d-v5]}
    warmup_steps: 25000
  seeds: [1, 2, 3]
  steps: 1e6
