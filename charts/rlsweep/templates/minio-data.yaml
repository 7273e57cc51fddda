{{- /* Both outlive the release, and a release of the same name takes them up again. */}}
{{- if not .Values.store.endpoint }}
{{- if not .Values.store.existingSecret }}
{{- $secret := include "rlsweep.secret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $secret).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rlsweep.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range $key, $length := dict .Values.store.accessKeyName 20 .Values.store.secretKeyName 40 }}
  {{ quote $key }}: {{ get $kept $key | default (randAlphaNum $length | b64enc) | quote }}
  {{- end }}
{{- end }}
{{- if not .Values.minio.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "rlsweep.name" . }}-minio
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rlsweep.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.minio.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources: {requests: {storage: {{ .Values.minio.size }}}}
{{- end }}
{{- end }}
