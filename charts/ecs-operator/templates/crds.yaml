{{- /* Templated because Helm never upgrades what is in a chart's crds/ folder. */}}
{{- if .Values.crds.install }}
{{- range list "ecsenvironments" "ecsservices" "ecsjobs" "ecscronjobs" }}
{{- $path := printf "definitions/%s.yaml" . }}
{{- $crd := $.Files.Get $path | required (printf "%s is missing from the chart" $path) | fromYaml }}
{{- $annotations := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- $labels := include "ecs-operator.labels" $ | fromYaml }}
{{- $_ := merge $crd.metadata (dict "annotations" $annotations "labels" $labels) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
