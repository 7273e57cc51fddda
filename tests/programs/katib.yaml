apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: walker, namespace: kubeflow}
spec:
  objective: {type: minimize, goal: 0.01, objectiveMetricName: loss}
  algorithm: {algorithmName: grid}
  parallelTrialCount: 2
  parameters:
    - {name: lr, parameterType: double, feasibleSpace: {min: "0.1", max: "0.3", step: "0.1"}}
    - {name: size, parameterType: categorical, feasibleSpace: {list: ["32", "08", "n"]}}
  trialTemplate:
    primaryContainerName: main
    trialParameters:
      - {name: learningRate, reference: lr}
      - {name: size, reference: size}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            nodeSelector: {pool: gpu}
            containers:
              - name: main
                image: registry.example/walker:1
                command: [python, train.py]
                args: ["--lr=${trialParameters.learningRate}", "${trialParameters.size}"]
                resources: {limits: {nvidia.com/gpu: 1}}
