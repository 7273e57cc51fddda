{{/* It starts with a letter, as a Service's name must, and leaves room for a suffix. */}}
{{- define "rlsweep.name" -}}
{{- $name := hasPrefix "rlsweep" .Release.Name | ternary .Release.Name (printf "rlsweep-%s" .Release.Name) | replace "." "-" }}
{{- if gt (len $name) 48 }}{{ trunc 39 $name }}-{{ sha256sum $name | trunc 8 }}{{ else }}{{ $name }}{{ end }}
{{- end }}

{{/* For objects outside the release's namespace, where releases of one name could meet. */}}
{{- define "rlsweep.uniqueName" -}}
{{ include "rlsweep.name" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "rlsweep.instance" -}}
app.kubernetes.io/name: rlsweep
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rlsweep.labels" -}}
{{ include "rlsweep.instance" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rlsweep.secret" -}}
{{- if and .Values.store.endpoint (not .Values.store.existingSecret) }}
{{- fail "store.endpoint needs store.existingSecret: the name of a Secret with the store's keys." }}
{{- end }}
{{- .Values.store.existingSecret | default (printf "%s-store" (include "rlsweep.name" .)) }}
{{- end }}

{{/* Who installed the CustomResourceDefinition, unless that was this release or nobody. */}}
{{- define "rlsweep.otherCrdOwner" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "sweeps.rlsweep.io" }}
{{- $marks := .metadata.annotations | default dict }}
{{- $name := get $marks "meta.helm.sh/release-name" }}
{{- $namespace := get $marks "meta.helm.sh/release-namespace" }}
{{- if not $name }}something other than Helm
{{- else if or (ne $name $.Release.Name) (ne $namespace $.Release.Namespace) }}the release {{ $name }} in {{ $namespace }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the two pods share: the `restricted` Pod Security level, and placement. Takes (list $ theirValues). */}}
{{- define "rlsweep.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "rlsweep.container" -}}
image: {{ (last .).image | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
resources: {{ toJson (last .).resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
