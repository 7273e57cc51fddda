# VPG on MuJoCo with the settings of two libraries, lagom and garage.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: vpg-mujoco}
spec:
  parameters:
    algorithm: vpg
    env: {grid: [HalfCheetah-v5, Hopper-v5, Walker2d-v5, Swimmer-v5]}
    lr_schedule: constant
  cases:
    - name: lagom
      parameters: {rollout_steps: 1000, lr: 1e-3, gae_lambda: 0.97, entropy_coef: 0.01}
    - name: garage
      parameters:
        rollout_steps: 2048
        lr: 1e-2
        value_function: linear
        gae_lambda: 1
        initial_std: 1
        max_grad_norm: 0
        normalize_obs: false
        normalize_reward: false
  seeds: [1, 2, 3]
  steps: 1e6
