# Adds the health check to argocd-cm. List this folder under `components` where you install Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files:
      - resource.customizations.health.ecs-operator.dev_EcsService=health.lua
      - resource.customizations.health.ecs-operator.dev_EcsEnvironment=health.lua
      - resource.customizations.health.ecs-operator.dev_EcsJob=health.lua
      - resource.customizations.health.ecs-operator.dev_EcsCronJob=health.lua
