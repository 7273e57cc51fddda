# Which learning rate teaches PPO to balance a pole soonest? An episode is worth at most 500.
#   rlsweep run examples/cartpole.yaml --out runs/cartpole
#   kubectl apply -f examples/cartpole.yaml
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: cartpole}
spec:
  parameters:
    algorithm: ppo
    env: CartPole-v1
    lr: {grid: [1e-6, 1e-5, 1e-4, 1e-3]}
  seeds: [1, 2, 3, 4]
  steps: 5e4
