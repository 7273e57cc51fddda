{{- $name := include "rlsweep.name" . }}
{{- $store := .Values.store }}
{{- $settings := dict
  "LEASE" $name
  "WATCH_NAMESPACES" (join "," .Values.watchNamespaces)
  "OPERATOR_IMAGE" .Values.operator.image
  "TRAINER_IMAGE" .Values.trainer.image
  "IMAGE_PULL_POLICY" .Values.imagePullPolicy
  "IMAGE_PULL_SECRETS" (join "," .Values.imagePullSecrets)
  "S3_ENDPOINT" ($store.endpoint | default (printf "http://%s-minio.%s.svc:9000" $name .Release.Namespace))
  "S3_BUCKET" $store.bucket
  "S3_PREFIX" $store.prefix
  "S3_REGION" ($store.region | default (empty $store.endpoint | ternary "us-east-1" ""))
  "S3_CREATE_BUCKET" (empty $store.endpoint)
  "S3_SECRET" (include "rlsweep.secret" .)
  "S3_TENANT_SECRET" $store.tenantSecret
  "S3_ACCESS_KEY_NAME" $store.accessKeyName
  "S3_SECRET_KEY_NAME" $store.secretKeyName
  "STUCK_POD_SECONDS" (int .Values.operator.stuckPodSeconds)
}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rlsweep.labels" . | nindent 4 }}
    app.kubernetes.io/component: operator
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "rlsweep.instance" . | nindent 6 }}
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        {{- include "rlsweep.labels" . | nindent 8 }}
        app.kubernetes.io/component: operator
        {{- with .Values.operator.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.operator.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}-operator
      {{- include "rlsweep.pod" (list . .Values.operator) | nindent 6 }}
      containers:
        - name: operator
          command: [python, -m, rlsweep_operator]
          {{- include "rlsweep.container" (list . .Values.operator) | nindent 10 }}
          env:
            - name: RLSWEEP_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: RLSWEEP_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: MALLOC_ARENA_MAX, value: "2"}
            {{- range $setting, $value := $settings }}
            {{- if $value }}
            - {name: RLSWEEP_{{ $setting }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- with .Values.operator.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: store-keys, mountPath: /var/run/rlsweep/s3, readOnly: true}
            {{- with .Values.operator.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        # Files follow the Secret without a restart. It is optional so that the operator can start, and say that it is missing.
        - name: store-keys
          secret: {secretName: {{ include "rlsweep.secret" . | quote }}, optional: true, defaultMode: 0440}
        {{- with .Values.operator.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
