{{/* What the operator needs whichever namespaces it watches. */}}
{{- define "ecs-operator.rules.cluster" -}}
- apiGroups: [ecs-operator.dev]
  resources: [ecsenvironments]
  verbs: [get, list, watch, patch]
- apiGroups: [ecs-operator.dev]
  resources: [ecsenvironments/status]
  verbs: [patch]
# Policies select namespaces by label, and kube-system's UID identifies this cluster.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# Nothing is destroyed in AWS when an object goes because its CRD does.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    - ecsenvironments.ecs-operator.dev
    - ecsservices.ecs-operator.dev
    - ecsjobs.ecs-operator.dev
    - ecscronjobs.ecs-operator.dev
  verbs: [get]
{{- end }}

{{/* What it needs in each namespace that it watches. */}}
{{- define "ecs-operator.rules.services" -}}
- apiGroups: [ecs-operator.dev]
  resources: [ecsservices, ecscronjobs]
  verbs: [get, list, watch, patch]
# Cron jobs create jobs, and finished ones are deleted.
- apiGroups: [ecs-operator.dev]
  resources: [ecsjobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [ecs-operator.dev]
  resources: [ecsservices/status, ecsjobs/status, ecscronjobs/status]
  verbs: [patch]
# Lets an object own its ControllerRevisions, which hold what a rollback returns to, and a cron job its jobs.
- apiGroups: [ecs-operator.dev]
  resources: [ecsservices/finalizers, ecsjobs/finalizers, ecscronjobs/finalizers]
  verbs: [update]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, create, patch, delete]
- apiGroups: [""]
  resources: [configmaps{{ if .Values.readSecrets }}, secrets{{ end }}]
  verbs: [get, list, watch]
{{ include "ecs-operator.rules.events" . }}
{{- end }}

{{- define "ecs-operator.rules.events" -}}
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- end }}

{{- define "ecs-operator.rules.leases" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
{{- end }}

{{/*
Grants the operator the rules of the template `rules`: in `namespace`, or everywhere without one.
Takes a dict of root, rules, suffix and namespace.
*/}}
{{- define "ecs-operator.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s-%s" (include "ecs-operator.fullname" .root) .suffix }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "ecs-operator.labels" .root | nindent 4 }}
rules: {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "ecs-operator.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "ecs-operator.serviceAccountName" .root }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
