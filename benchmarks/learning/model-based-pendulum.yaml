# The model-based algorithms on a small task, with small models.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: model-based-pendulum}
spec:
  parameters:
    env: Pendulum-v1
    num_envs: 5
    warmup_steps: 1000
    rollout_steps: 1000
    model_hidden_sizes: [64, 64]
    model_epochs: 15
    eval_every: 1e4
    eval_episodes: 30
  cases:
    - {name: mpc, parameters: {algorithm: mpc, candidates: 150}}
    - {name: me-trpo, parameters: {algorithm: me-trpo}}
    - {name: mb-mpo, parameters: {algorithm: mb-mpo, outer_step: trpo}}
    - name: mb-mpo-ppo
      parameters: {algorithm: mb-mpo, outer_step: ppo, policy_updates: 25, inner_lr: 0.01, lr: 4e-3, epochs: 6, kl_coef: 0.1}
  seeds: [1, 2, 3]
  steps: 1e4
