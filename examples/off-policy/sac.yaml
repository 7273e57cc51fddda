# SAC with a learned temperature, as in lagom, and with the fixed one of Tianshou's benchmark.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: sac}
spec:
  parameters:
    algorithm: sac
    env: {grid: [HalfCheetah-v5, Hopper-v5, Walker2d-v5, Swimmer-v5]}
  cases:
    - name: learned
      parameters:
        warmup_steps: {expr: "1000 if env in ('Hopper-v5', 'Walker2d-v5') else 10000"}
    - name: fixed
      parameters: {initial_temperature: 0.2, temperature_lr: 0, lr: 1e-3}
  seeds: [1, 2, 3]
  steps: 1e6
  objective: {metric: eval_return, goal: maximize}
