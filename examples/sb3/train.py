"""A plain Stable-Baselines3 script. It knows nothing of sweeps: it takes flags and writes TensorBoard files."""

import argparse

from stable_baselines3 import PPO

parser = argparse.ArgumentParser()
parser.add_argument("--env", default="CartPole-v1")
parser.add_argument("--lr", type=float, default=3e-4)
parser.add_argument("--rollout-steps", type=int, default=2048)
parser.add_argument("--hidden-sizes", type=int, nargs="+", default=[64, 64])
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--total-steps", type=int, default=50_000)
args = parser.parse_args()

model = PPO(
    "MlpPolicy",
    args.env,
    learning_rate=args.lr,
    n_steps=args.rollout_steps,
    policy_kwargs={"net_arch": args.hidden_sizes},
    seed=args.seed,
    tensorboard_log="runs",
)
model.learn(args.total_steps)
model.save("model")
