# What routes can do beside forwarding, and Service Connect.
least:
  containers: &containers
    - name: web
      image: example/web:1
      ports: [{name: http, containerPort: 8080, appProtocol: http}, {name: rpc, containerPort: 9090, appProtocol: grpc}]
  routes: [{name: main, port: http, hosts: [www.example.com]}]

a:
  containers: *containers
  routes:
    - name: main
      port: http
      hosts: [www.example.com]
      match: {headers: [{name: x-track, values: [beta]}], methods: [GET]}
      stickiness: {durationSeconds: 60}
      slowStartSeconds: 30
      auth:
        oidc:
          issuer: https://id.test
          authorizationEndpoint: https://id.test/auth
          tokenEndpoint: https://id.test/token
          userInfoEndpoint: https://id.test/me
          clientId: web
          clientSecret: {secretKeyRef: {name: login, key: secret}}
          scope: openid email
          sessionTimeoutSeconds: 3600
          onUnauthenticatedRequest: deny
    - name: other
      hosts: [old.example.com]
      redirect: {protocol: HTTPS, host: www.example.com, port: 8443, path: /new, query: old=1, statusCode: 302}
    - name: third
      hosts: [api.example.com]
      respond: {statusCode: 200, body: "{}", contentType: application/json}
      auth:
        jwt:
          issuer: https://id.test
          jwksEndpoint: https://id.test/keys
          additionalClaims: [{name: aud, format: string-array, values: [shop]}]
  serviceConnect:
    namespace: borrowed.internal
    services: [{port: http, dnsName: a, clientPort: 80, idleTimeoutSeconds: 60}]

b:
  containers: *containers
  routes:
    - name: main
      port: http
      hosts: [www.example.com]
      paths: [/b]
      match: {query: [{name: track, values: [beta]}], sourceCidrs: [192.0.2.0/24]}
      stripPrefix: true
      algorithm: weighted_random
      auth:
        cognito:
          userPoolArn: arn:aws:cognito-idp:us-east-1:111122223333:userpool/pool
          userPoolClientId: web
          userPoolDomain: shop
          scope: openid email
          sessionTimeoutSeconds: 3600
          onUnauthenticatedRequest: deny
  serviceConnect:
    namespace: borrowed.internal
    services: [{port: rpc, discoveryName: b, ingressPortOverride: 9091, perRequestTimeoutSeconds: 60}]
    logConfiguration: {logDriver: splunk, options: {splunk-url: "https://logs.test"}, secretOptions: [{name: splunk-token, valueFrom: $SECRET}]}
