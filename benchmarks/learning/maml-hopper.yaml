# MAML on randomised physics, with an eighth of the published batch and a fifteenth of its iterations.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: maml-hopper}
spec:
  parameters:
    algorithm: maml
    env: rlsweep/RandomHopper-v0
    max_episode_steps: 100
    hidden_sizes: [32, 32]
    num_tasks: 10
    episodes_per_task: 10
    max_kl: 0.03
  seeds: [1, 2, 3]
  steps: 20
  unit: iterations
