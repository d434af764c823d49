# Generated from the CRDs by tests/generated.
nameReference:
- kind: ConfigMap
  fieldSpecs:
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/containers/envFrom/configMapRef/name
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/containers/env/valueFrom/configMapKeyRef/name
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/volumes/configMap/name
  - group: ecs-operator.dev
    kind: EcsJob
    path: spec/containers/envFrom/configMapRef/name
  - group: ecs-operator.dev
    kind: EcsJob
    path: spec/containers/env/valueFrom/configMapKeyRef/name
  - group: ecs-operator.dev
    kind: EcsJob
    path: spec/volumes/configMap/name
  - group: ecs-operator.dev
    kind: EcsCronJob
    path: spec/jobTemplate/spec/containers/envFrom/configMapRef/name
  - group: ecs-operator.dev
    kind: EcsCronJob
    path: spec/jobTemplate/spec/containers/env/valueFrom/configMapKeyRef/name
  - group: ecs-operator.dev
    kind: EcsCronJob
    path: spec/jobTemplate/spec/volumes/configMap/name
- kind: Secret
  fieldSpecs:
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/containers/envFrom/secretRef/name
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/containers/env/valueFrom/secretKeyRef/name
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/routes/auth/oidc/clientSecret/secretKeyRef/name
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/volumes/secret/secretName
  - group: ecs-operator.dev
    kind: EcsJob
    path: spec/containers/envFrom/secretRef/name
  - group: ecs-operator.dev
    kind: EcsJob
    path: spec/containers/env/valueFrom/secretKeyRef/name
  - group: ecs-operator.dev
    kind: EcsJob
    path: spec/volumes/secret/secretName
  - group: ecs-operator.dev
    kind: EcsCronJob
    path: spec/jobTemplate/spec/containers/envFrom/secretRef/name
  - group: ecs-operator.dev
    kind: EcsCronJob
    path: spec/jobTemplate/spec/containers/env/valueFrom/secretKeyRef/name
  - group: ecs-operator.dev
    kind: EcsCronJob
    path: spec/jobTemplate/spec/volumes/secret/secretName
- kind: EcsEnvironment
  fieldSpecs:
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/environmentName
  - group: ecs-operator.dev
    kind: EcsJob
    path: spec/environmentName
  - group: ecs-operator.dev
    kind: EcsCronJob
    path: spec/jobTemplate/spec/environmentName
- kind: EcsService
  fieldSpecs:
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/network/allowFrom/service/name
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/deployment/after/service
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/movedFrom/name
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/movedTo/name
  - group: ecs-operator.dev
    kind: EcsJob
    path: spec/fromService/name
  - group: ecs-operator.dev
    kind: EcsCronJob
    path: spec/jobTemplate/spec/fromService/name
- kind: EcsJob
  fieldSpecs:
  - group: ecs-operator.dev
    kind: EcsService
    path: spec/deployment/after/job
replicas:
- group: ecs-operator.dev
  kind: EcsService
  path: spec/replicas
  create: true
