# rlsweep run examples/sb3/sweep.yaml --code examples/sb3 --out runs/sb3
# rlsweep submit examples/sb3/sweep.yaml --code examples/sb3 --wait
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: sb3}
spec:
  parameters:
    env: CartPole-v1
    lr: {grid: [1e-4, 1e-3]}
    rollout-steps: 512
    hidden-sizes: [64, 64]
  seeds: [1, 2, 3]
  steps: 20480
  objective: {metric: rollout/ep_rew_mean, goal: maximize}
  trainer:
    setup: [pip install stable-baselines3 tensorboard]
    command: [python, train.py, --seed, "{{seed}}", --total-steps, "{{steps}}"]
    flags: argparse
