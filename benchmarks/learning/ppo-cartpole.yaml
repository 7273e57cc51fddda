# How well PPO learns with its default settings.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: ppo-cartpole}
spec:
  parameters:
    algorithm: ppo
    env: CartPole-v1
  seeds: [1, 2, 3, 4, 5]
  steps: 2e5
