{{- /* A template, because Helm never upgrades what is in crds/. It is kept, because deleting it deletes every Sweep. */}}
{{- if or (eq .Values.crd "always") (and (eq .Values.crd "auto") (not (include "rlsweep.otherCrdOwner" .))) }}
{{- $kept := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{ merge (.Files.Get "files/sweeps.yaml" | fromYaml) $kept | toYaml }}
{{- end }}
