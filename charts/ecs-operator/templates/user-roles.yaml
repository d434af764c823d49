{{- if and .Values.rbac.create .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "ecs-operator.fullname" . }}-view
  labels:
    {{- include "ecs-operator.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [ecs-operator.dev]
    resources: [ecsservices, ecsservices/status, ecsservices/scale, ecsjobs, ecsjobs/status, ecscronjobs, ecscronjobs/status]
    verbs: [get, list, watch]
---
# Environments hold the policy that confines services, so editing them is left to cluster admins.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "ecs-operator.fullname" . }}-edit
  labels:
    {{- include "ecs-operator.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [ecs-operator.dev]
    resources: [ecsservices, ecsjobs, ecscronjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ecs-operator.dev]
    resources: [ecsservices/scale]
    verbs: [get, update, patch]
{{- end }}
