operator:
  # No image is published: build both from the Dockerfile, and name them here as the nodes can pull them.
  image: rlsweep-operator:0.1.0
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # How long a pod may outstay its grace period, as one on a dead node does, before it is replaced.
  stuckPodSeconds: 300
  # Further variables and volumes, such as SSL_CERT_FILE and the certificate of a private S3 endpoint.
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

trainer:
  # Runs the built-in algorithms. A Sweep that has begun keeps the image it began with.
  image: rlsweep-trainer:0.1.0

imagePullPolicy: IfNotPresent
# Names of Secrets. Each watched namespace needs its own copies, for its workers.
imagePullSecrets: []

# Where Sweeps are run. Empty is the release's namespace, and ["*"] the whole cluster.
watchNamespaces: []

store:
  # Any S3 endpoint, such as https://s3.eu-west-1.amazonaws.com. Empty installs the MinIO below.
  endpoint: ""
  # It must exist, unless it is in the bundled MinIO.
  bucket: rlsweep
  prefix: ""
  region: ""
  # A Secret in the release's namespace, with the keys of the operator and of that namespace's workers.
  # An endpoint needs one. For the bundled MinIO, empty generates one.
  existingSecret: ""
  # The Secret that every other watched namespace brings for its own workers.
  tenantSecret: rlsweep-store
  # The names of the two entries in those Secrets.
  accessKeyName: accessKey
  secretKeyName: secretKey

# One server on one volume, installed where store.endpoint is empty.
minio:
  # The last image that MinIO's makers published. They no longer maintain it: any compatible build will do.
  image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
  size: 20Gi
  # Empty is the cluster's default class.
  storageClassName: ""
  # A claim to use instead of making one.
  existingClaim: ""
  # Admit only pods of the release's namespace and of the watched ones.
  networkPolicy: true
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Whether this release installs and upgrades the CustomResourceDefinition. Uninstalling never deletes it.
# auto: unless something else installed it. always: with `--take-ownership`, takes it over. never: leaves it to you.
crd: auto

rbac:
  # Extend Kubernetes' own view, edit and admin roles to Sweeps.
  aggregate: true

monitoring:
  # ConfigMaps that Grafana's sidecar picks up.
  dashboards:
    enabled: true
    labels: {grafana_dashboard: "1"}
    annotations: {}
  # These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  alerts:
    enabled: false
    labels: {}
