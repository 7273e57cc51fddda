{{- define "rlsweep.grant" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{ toJson .metadata }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{ toJson .metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote .metadata.name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "rlsweep.name" .top }}-operator
    namespace: {{ .top.Release.Namespace | quote }}
{{- end }}

{{- define "rlsweep.sweepRules" -}}
- {apiGroups: [rlsweep.io], resources: [sweeps], verbs: [get, list, watch]}
- {apiGroups: [rlsweep.io], resources: [sweeps/status], verbs: [patch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
{{- end }}

{{- define "rlsweep.leaseRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "rlsweep.name" . }}], verbs: [get, update]}
{{- end }}

{{- $name := include "rlsweep.name" . }}
{{- $unique := include "rlsweep.uniqueName" . }}
{{- $labels := include "rlsweep.labels" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}

{{- $lease := dict "name" (printf "%s-lease" $name) "namespace" .Release.Namespace "labels" $labels }}
{{- include "rlsweep.grant" (dict "top" . "kind" "Role" "metadata" $lease "rules" (include "rlsweep.leaseRules" .)) }}

{{- $grant := dict "top" . "rules" (include "rlsweep.sweepRules" .) }}
{{- if has "*" .Values.watchNamespaces }}
{{- include "rlsweep.grant" (merge (dict "kind" "ClusterRole" "metadata" (dict "name" $unique "labels" $labels)) $grant) }}
{{- else }}
{{- range .Values.watchNamespaces | default (list .Release.Namespace) }}
{{- include "rlsweep.grant" (merge (dict "kind" "Role" "metadata" (dict "name" $unique "namespace" . "labels" $labels)) $grant) }}
{{- end }}
{{- end }}

{{- if .Values.rbac.aggregate }}
{{- /* Whoever has `edit` can already run pods and read Secrets, which is all that a Sweep lets them do. */}}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $unique }}:{{ $role }}
  labels:
    {{- toYaml $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [rlsweep.io], resources: [sweeps], verbs: {{ toJson $verbs }}}
{{- end }}
{{- end }}
