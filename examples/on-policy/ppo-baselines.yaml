# PPO with each kind of value function.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: ppo-baselines}
spec:
  parameters:
    algorithm: ppo
    env: {grid: [HalfCheetah-v5, Hopper-v5]}
    value_function: {grid: [mlp, gaussian, linear]}
    hidden_sizes: [32, 32]
    rollout_steps: 1024
  seeds: [1, 2, 3]
  steps: 1e6
