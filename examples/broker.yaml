# A message broker on TCP, whose admin pages are on HTTPS behind a login. It needs the chart's `readSecrets`.
# Replace the zone, the domain, the provider and the client with your own. At the provider, allow the
# callback https://admin.example.com/oauth2/idpresponse.
apiVersion: v1
kind: Namespace
metadata:
  name: messaging
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsEnvironment
metadata:
  name: messaging
spec:
  loadBalancers:
    - name: public
    # Only the VPC can reach the broker itself.
    - {name: tcp, type: Network, scheme: Internal}
  dns: {hostedZoneIds: [Z0EXAMPLE], issueCertificates: true}
  policy:
    grants:
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: messaging}}
        listenerPorts: [5672]
---
apiVersion: v1
kind: Secret
metadata:
  name: login
  namespace: messaging
stringData:
  client-secret: replace-me
---
apiVersion: ecs-operator.dev/v1alpha1
kind: EcsService
metadata:
  name: broker
  namespace: messaging
spec:
  environmentName: messaging
  cpu: 500m
  memory: 1Gi
  containers:
    - name: rabbitmq
      image: public.ecr.aws/docker/library/rabbitmq:4-management
      ports:
        - {name: amqp, containerPort: 5672}
        - {name: admin, containerPort: 15672}
  routes:
    - name: amqp
      port: amqp
      loadBalancer: tcp
      protocol: TCP
      listenerPort: 5672
      hosts: [mq.example.com]
    - name: admin
      port: admin
      hosts: [admin.example.com]
      auth:
        oidc:
          issuer: https://login.example.com
          authorizationEndpoint: https://login.example.com/authorize
          tokenEndpoint: https://login.example.com/token
          userInfoEndpoint: https://login.example.com/userinfo
          clientId: broker-admin
          clientSecret:
            secretKeyRef: {name: login, key: client-secret}
