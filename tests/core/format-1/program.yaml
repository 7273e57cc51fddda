apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: program}
spec:
  parameters:
    x: {grid: [1, 2, 3]}
  seeds: [1]
  steps: 2
  objective: {metric: loss, goal: minimize}
  retries: 1
  parallelism: 1
  trainer:
    command:
      - sh
      - -c
      - |
        echo "training with x = $1"
        echo "{\"step\": 1, \"loss\": ${1}0}" >> "$RLSWEEP_METRICS"
        if [ "$1" = 2 ]; then echo "x must not be 2" >&2; exit 3; fi
        echo "{\"step\": 2, \"loss\": $1.5}" >> "$RLSWEEP_METRICS"
        echo "model $1" > "$RLSWEEP_DIR/model.txt"
      - sh
      - "{{x}}"
