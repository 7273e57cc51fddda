{{- $name := include "rlsweep.name" . }}
{{- $labels := include "rlsweep.labels" . | fromYaml }}
{{- $monitoring := .Values.monitoring }}
{{- $selector := merge (include "rlsweep.instance" . | fromYaml) (dict "app.kubernetes.io/component" "operator") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $selector $labels | toJson }}
  {{- if not $monitoring.serviceMonitor.enabled }}
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
  {{- end }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.serviceMonitor.labels $labels | toJson }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  endpoints:
    - {port: metrics, interval: {{ $monitoring.serviceMonitor.interval }}}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.alerts.labels $labels | toJson }}
spec:
  {{- $target := printf "namespace=\"%s\", service=\"%s-metrics\"" .Release.Namespace $name }}
  {{- .Files.Get "files/alerts.yaml" | replace "service=\"rlsweep-metrics\"" $target | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ merge (dict) $monitoring.dashboards.labels $labels | toJson }}
  {{- with $monitoring.dashboards.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
data:
  rlsweep-{{ base $path }}: |
    {{- $.Files.Get $path | nindent 4 }}
{{- end }}
{{- end }}
