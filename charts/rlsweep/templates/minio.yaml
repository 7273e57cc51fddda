{{- if not .Values.store.endpoint }}
{{- $name := printf "%s-minio" (include "rlsweep.name" .) }}
{{- $secret := include "rlsweep.secret" . }}
{{- $component := dict "app.kubernetes.io/component" "minio" }}
{{- $selector := merge (include "rlsweep.instance" . | fromYaml) $component }}
{{- $labels := merge (include "rlsweep.labels" . | fromYaml) $component }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      # No version label, so that upgrading the chart does not restart the store under running workers.
      labels: {{ toJson $selector }}
    spec:
      automountServiceAccountToken: false
      {{- include "rlsweep.pod" (list . .Values.minio) | nindent 6 }}
      containers:
        - name: minio
          args: [server, /data, --address, ":9000", --certs-dir, /tmp/certs]
          {{- include "rlsweep.container" (list . .Values.minio) | nindent 10 }}
          env:
            - name: MINIO_ROOT_USER
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ quote .Values.store.accessKeyName }}}}
            - name: MINIO_ROOT_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ quote .Values.store.secretKeyName }}}}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: HOME, value: /tmp}
          ports:
            - {name: s3, containerPort: 9000}
          startupProbe:
            httpGet: {path: /minio/health/cluster, port: s3}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /minio/health/ready, port: s3}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /minio/health/live, port: s3}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ .Values.minio.existingClaim | default $name | quote }}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: s3, port: 9000, targetPort: s3}
{{- if and .Values.minio.networkPolicy (not (has "*" .Values.watchNamespaces)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ toJson $metadata }}
spec:
  podSelector:
    matchLabels: {{ toJson $selector }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9000}]
      from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ prepend .Values.watchNamespaces .Release.Namespace | uniq | toJson }}
{{- end }}
{{- end }}
