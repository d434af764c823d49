# Required. Tags everything that this installation owns in AWS; at most 36 characters.
# Keep it safe: the same id finds everything again after a cluster rebuild.
installationId: ""
# The ARN of the permissions boundary for every role that the operator makes, where the environment
# names none. The template of `ecs-operator setup` makes one, and has this file's values as an output.
permissionsBoundary: ""

image:
  # Required. Build it with scripts/build-image, and push it to a registry of yours.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Takes precedence over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

aws:
  # The region of environments that name none. IRSA and Pod Identity set it to the cluster's.
  region: ""
  # IRSA: the role to assume. Changing it restarts the operator. For EKS Pod Identity leave it
  # empty, and associate the role with this chart's service account instead.
  roleArn: ""
  # Outside EKS: a Secret that holds AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  credentialsSecretName: ""

# The EcsEnvironment named `default`. It is created when missing, and from then on it is yours:
# neither an upgrade nor an uninstall changes it. Argo CD skips it, so commit your own there.
# Install with --wait: without it Helm may get here before a slow control plane serves the CRD.
defaultEnvironment:
  create: true
  spec: {}

# How often a settled service's health is read.
statusInterval: 30s
# How often every resource is compared with the spec.
driftInterval: 5m
# How long AWS's reads may lag behind its writes.
consistencyWindow: 2m
# The share of AWS's published request rates to use; above 1 for raised limits.
awsRateFactor: 0.5
# One replica works while the others stand by. Without it, replicaCount may be at most 1.
leaderElection: true
# Serves /healthz, /readyz and /metrics. A bare port means every IPv4 and IPv6 address.
httpAddress: ":8080"
# json or text.
logFormat: json
# Confines the operator, and its permissions, to these existing namespaces. Empty means all.
watchNamespaces: []
# Lets services use Kubernetes Secrets, which lets the operator read every Secret that it watches.
readSecrets: false

crds:
  # The CRDs are upgraded with the chart and kept when it is uninstalled.
  install: true

rbac:
  create: true
  # Adds EcsService, EcsJob and EcsCronJob to the built-in view, edit and admin roles.
  aggregate: true

serviceAccount:
  create: true
  # Defaults to the release's full name.
  name: ""
  annotations: {}

replicaCount: 2

podDisruptionBudget:
  # Applies with more than one replica.
  enabled: true
  maxUnavailable: 1

metrics:
  service:
    enabled: true
    port: 8080
    annotations: {}
  # These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
  serviceMonitor:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 512Mi

# These two meet the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# By default the replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []

nameOverride: ""
fullnameOverride: ""
