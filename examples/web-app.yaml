# A web app on HTTPS with a database migration, a worker on Fargate Spot, and a nightly job.
# Replace the account, the region, the domain, the zone, the certificate, the secret, the database's
# client group, the queue and the image with your own.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsEnvironment
metadata:
  name: production
spec:
  region: eu-west-1
  accountId: "111122223333"
  loadBalancers:
    - name: public
      certificateArns: ["arn:aws:acm:eu-west-1:111122223333:certificate/EXAMPLE"]
  dns: {hostedZoneIds: [Z0EXAMPLE]}
  policy:
    grants:
      - arns: ["arn:aws:secretsmanager:*:*:secret:{namespace}/*"]
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
        arns: ["arn:aws:ec2:*:*:security-group/sg-0example"]
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
        actions: ["sqs:SendMessage", "sqs:ReceiveMessage", "sqs:DeleteMessage"]
        arns: ["arn:aws:sqs:*:*:orders"]
---
# An edit here rolls both services.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
  namespace: shop
data:
  LOG_LEVEL: info
  QUEUE_NAME: orders
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: web
  namespace: shop
spec:
  environmentName: production
  cpu: 500m
  memory: 1Gi
  containers:
    - name: web
      image: 111122223333.dkr.ecr.eu-west-1.amazonaws.com/shop:1.4.0
      args: [serve]
      ports: [{containerPort: 8080}]
      envFrom: [{configMapRef: {name: shop}}]
      env:
        - name: DATABASE_URL
          valueFrom:
            awsSecret:
              arn: arn:aws:secretsmanager:eu-west-1:111122223333:secret:shop/database-AbCdEf
              key: url
  routes:
    - hosts: [shop.example.com]
      healthCheck: {path: /healthz}
  healthCheckGracePeriodSeconds: 30
  enableExecuteCommand: true
  network:
    # The group that the database admits.
    securityGroupIds: [sg-0example]
  taskRole:
    statements:
      - actions: ["sqs:SendMessage"]
        resources: ["arn:aws:sqs:eu-west-1:111122223333:orders"]
  autoscaling: {minReplicas: 2, maxReplicas: 10, cpuPercent: 60}
  deployment:
    # Runs once on each new task definition. If it fails, the old tasks keep serving.
    preDeploy: [{name: migrate, args: [migrate]}]
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: worker
  namespace: shop
spec:
  environmentName: production
  replicas: 2
  capacityProviderStrategy: [{capacityProvider: FARGATE_SPOT}]
  containers:
    - name: worker
      image: 111122223333.dkr.ecr.eu-west-1.amazonaws.com/shop:1.4.0
      args: [work]
      stopTimeout: 110
      envFrom: [{configMapRef: {name: shop}}]
      env:
        - name: DATABASE_URL
          valueFrom:
            awsSecret:
              arn: arn:aws:secretsmanager:eu-west-1:111122223333:secret:shop/database-AbCdEf
              key: url
  network:
    securityGroupIds: [sg-0example]
  taskRole:
    statements:
      - actions: ["sqs:ReceiveMessage", "sqs:DeleteMessage"]
        resources: ["arn:aws:sqs:eu-west-1:111122223333:orders"]
  deployment:
    # A new revision waits until web has migrated and rolled out.
    after: [{service: web}]
---
# It runs whichever revision of web is serving, with web's variables, roles and network.
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsCronJob
metadata:
  name: nightly
  namespace: shop
spec:
  schedule: "0 3 * * *"
  timeZone: Europe/London
  jobTemplate:
    spec:
      fromService: {name: web, args: [send-reports]}
      activeDeadlineSeconds: 3600
