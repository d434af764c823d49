# Each story is the life of one service, which is deleted at its end. A phase applies its spec over that of
# `Test::service`. Phases with the same title are the same phase, and their fault points count once.

- subject: full
  phases:
    - title: create full
      spec:
        containers:
          - {name: web, image: example/web:1, ports: [{containerPort: 8080}], envFrom: [{secretRef: {name: a}}]}
        routes: [{hosts: [a.example.com], paths: [/a]}]
        discovery: {name: a}
        autoscaling: {minReplicas: 1, maxReplicas: 3, cpuPercent: 50}
        taskRole:
          policyArns: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
          statements: [{effect: Allow, actions: ["s3:GetObject"], resources: ["arn:aws:s3:::a/*"]}]
        tags: {a: "1"}
    - title: update full
      spec:
        containers:
          - {name: web, image: example/web:2, ports: [{containerPort: 8080}], envFrom: [{secretRef: {name: b}}]}
        routes: [{hosts: [b.example.com], paths: [/b], healthCheck: {path: /b}, deregistrationDelaySeconds: 5}]
        discovery: {name: b}
        autoscaling: {minReplicas: 2, maxReplicas: 4, memoryPercent: 60}
        network: {allowFrom: [{cidr: 10.1.0.0/16, ports: [8080]}]}
        taskRole:
          policyArns: ["arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess"]
          statements: [{effect: Allow, actions: ["s3:GetObject"], resources: ["arn:aws:s3:::b/*"]}]
        logs: {retentionDays: 7}
        tags: {b: "1"}

- subject: web
  phases:
    - &create-web
      title: create web
      spec:
        routes: [{loadBalancer: internal}]
    - title: change the port
      spec:
        containers: [{name: web, image: example/web:1, ports: [{containerPort: 9090}]}]
        routes: [{loadBalancer: internal}]

- subject: web
  phases:
    - *create-web
    - title: roll back
      ends: RolledBack
      spec:
        containers: [{name: web, image: example/crashing:1, ports: [{containerPort: 9090}]}]
        routes: [{loadBalancer: internal}]
        taskRole: {statements: [{effect: Allow, actions: ["s3:GetObject"], resources: ["*"]}]}
        logs: {retentionDays: 7}

- subject: blue-green
  phases:
    - title: create blue-green
      spec:
        routes: &borrowed [{loadBalancer: borrowed, paths: [/subject]}]
        deployment: &blue-green {strategy: BlueGreen, bakeTimeMinutes: 1}
    - title: shift blue-green
      spec:
        containers: [{name: web, image: example/web:2, ports: [{name: http, containerPort: 8080}]}]
        routes: *borrowed
        deployment: *blue-green

- subject: worker
  phases:
    - title: create worker
      spec:
        routes: []
        deployment: &steps {preDeploy: [{name: migrate, args: [migrate]}]}
    - title: restart worker
      annotations: {ecs-operator.dev/restart: "1"}
      spec:
        replicas: 2
        routes: []
        deployment: *steps

- subject: undone
  phases:
    - title: undo a first deployment
      ends: Undone
      spec:
        containers: [{name: web, image: example/crashing:1, ports: [{containerPort: 8080}]}]
        routes: [{loadBalancer: internal}]

- subject: web
  phases:
    - *create-web
    - title: move to another load balancer
      spec:
        routes: *borrowed

- subject: network
  phases:
    - title: create a login, a TCP route and an endpoint
      spec:
        containers: &two-ports
          - {name: web, image: example/web:1, ports: [{name: http, containerPort: 8080}, {name: mq, containerPort: 5672}]}
        routes:
          - {name: main, port: http, hosts: [a.example.com], certificateArns: [$CERTIFICATE_A]}
          - name: admin
            port: http
            hosts: [a.example.com]
            paths: [/admin]
            certificateArns: [$CERTIFICATE_A]
            auth: {jwt: {issuer: id, jwksEndpoint: "https://id.test/keys"}}
          - {name: mq, port: mq, loadBalancer: edge, protocol: TCP, listenerPort: 5672}
        serviceConnect: {services: [{port: http, dnsName: a, clientPort: 80}]}
    - title: remove the login, the TCP route and the endpoint
      spec:
        containers: *two-ports
        routes: [{name: main, port: http, hosts: [a.example.com], certificateArns: [$CERTIFICATE_A]}]

- subject: scheduled
  phases:
    - title: create files, a volume and schedules
      spec:
        containers: &mounting
          - {name: web, image: example/web:1, volumeMounts: [{name: keys, mountPath: /keys}]}
        routes: []
        volumes: [{name: keys, secret: {secretName: a}}, {name: disk, managedEBSVolume: {sizeInGiB: 10}}]
        deployment: {circuitBreaker: {thresholdConfiguration: {type: COUNT, value: 4}}}
        autoscaling:
          minReplicas: 1
          maxReplicas: 3
          queue: {nameFrom: {stackOutput: {stack: a, resource: Queue}}, messagesPerTask: 10}
          schedules: [{name: leap, schedule: "0 0 29 2 *", maxReplicas: 4}]
    - title: remove the volume, the threshold and the schedules
      spec:
        containers: *mounting
        routes: []
        volumes: [{name: keys, secret: {secretName: b}}]
        autoscaling: {minReplicas: 1, maxReplicas: 3, cpuPercent: 50}

- subject: certified
  phases:
    # Otherwise a death would decide whether the certificate comes late enough for a plain rule to be made.
    - title: serve plain HTTP
      spec:
        routes: [{hosts: [www.new.example.com], tls: Disabled}]
    - title: issue a certificate
      spec:
        routes: [{hosts: [www.new.example.com]}]

- subject: web
  phases:
    - *create-web
    - title: replace the target group
      spec:
        containers: [{name: web, image: example/new:1, ports: [{containerPort: 8080}]}]
        routes: [{loadBalancer: internal, protocol: HTTPS, paths: [/new], healthCheck: {path: /new}}]
