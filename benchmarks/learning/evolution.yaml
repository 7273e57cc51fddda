# How well CEM, ES and CMA-ES learn with their default settings.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: evolution}
spec:
  parameters:
    algorithm: {grid: [cem, es, cma-es]}
    eval_episodes: 20
  cases:
    - {name: cartpole, parameters: {env: CartPole-v1}, steps: 2e5}
    - {name: acrobot, parameters: {env: Acrobot-v1}}
    - {name: pendulum, parameters: {env: Pendulum-v1}, steps: 1.5e6}
  seeds: [1, 2, 3]
  steps: 5e5
