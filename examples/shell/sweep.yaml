# rlsweep submit examples/shell/sweep.yaml --code examples/shell --wait
# The image has no Python, and the script only prints.
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: shell}
spec:
  parameters:
    percent: {grid: [5, 10, 50]}
  steps: 10
  unit: iterations
  objective: {metric: loss, goal: minimize}
  trainer:
    image: busybox:1.37
    command: [sh, descend.sh, "{{percent}}", "{{steps}}"]
    metrics: {stdout: true, step: epoch}
