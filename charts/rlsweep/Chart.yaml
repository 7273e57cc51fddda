apiVersion: v2
name: rlsweep
description: Reinforcement-learning sweeps on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [reinforcement-learning, hyperparameter-tuning, operator]
annotations:
  artifacthub.io/license: Apache-2.0
