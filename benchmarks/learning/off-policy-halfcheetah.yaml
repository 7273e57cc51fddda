# How well DDPG, TD3 and SAC learn in the first 100,000 steps, with networks and minibatches of half the default size.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: off-policy-halfcheetah}
spec:
  parameters:
    algorithm: {grid: [ddpg, td3, sac]}
    env: HalfCheetah-v5
    precision: {grid: [bfloat16, float32]}
    hidden_sizes: [128, 128]
    batch_size: 128
    lr: 1e-3
    warmup_steps: 5000
    initial_temperature: {value: 0.2, when: "algorithm == 'sac'"}
    eval_every: 5e4
    eval_episodes: 5
  seeds: [1, 2, 3]
  steps: 1e5
