# Fargate, with everything made by the operator.
least:
  containers: [{name: web, image: example/web:1}]

a:
  replicas: 2
  cpu: 1
  memory: 2Gi
  launchType: FARGATE
  platformVersion: 1.4.0
  runtimePlatform: {cpuArchitecture: X86_64, operatingSystemFamily: LINUX}
  ephemeralStorage: {sizeInGiB: 30}
  healthCheckGracePeriodSeconds: 10
  enableExecuteCommand: false
  availabilityZoneRebalancing: ENABLED
  propagateTags: NONE
  proxyConfiguration:
    type: APPMESH
    containerName: web
    properties:
      - {name: AppPorts, value: "8080"}
      - {name: ProxyIngressPort, value: "15000"}
      - {name: ProxyEgressPort, value: "15001"}
      - {name: IgnoredGID, value: "1337"}
  volumes:
    - name: files
      efsVolumeConfiguration:
        fileSystemId: fs-0aaaaaaa
        rootDirectory: /a
        transitEncryption: DISABLED
        authorizationConfig: {iam: DISABLED}
  containers:
    - name: web
      image: example/web:2
      command: [/bin/a]
      args: [--a]
      workingDir: /a
      ports: [{name: http, containerPort: 8080, protocol: TCP, appProtocol: http}]
      env:
        - {name: PLAIN, value: a}
        - {name: SECRET, valueFrom: {awsSecret: {arn: $SECRET_A, key: a, versionStage: AWSCURRENT, restartOnChange: true}}}
        - {name: PARAMETER, valueFrom: {awsParameter: {name: /a, restartOnChange: false}}}
        - {name: COPIED, valueFrom: {secretKeyRef: {name: a, key: A, optional: false}}}
        - {name: MAPPED, valueFrom: {configMapKeyRef: {name: a, key: A, optional: false}}}
      envFrom:
        - {prefix: MAP_, configMapRef: {name: a, optional: false}}
        - {prefix: SECRET_, secretRef: {name: a, optional: false}}
      environmentFiles: [{value: "arn:aws:s3:::a/a.env"}]
      volumeMounts: [{name: files, mountPath: /a, readOnly: false}]
      essential: true
      healthCheck: {command: [CMD, /a], interval: 10, timeout: 3, retries: 2, startPeriod: 5}
      restartPolicy: {enabled: false, ignoredExitCodes: [1], restartAttemptPeriod: 60}
      startTimeout: 30
      stopTimeout: 31
      cpu: 128
      memory: 512
      memoryReservation: 256
      repositoryCredentials: {credentialsParameter: $SECRET_A}
      versionConsistency: enabled
      user: a
      readonlyRootFilesystem: false
      ulimits: [{name: nofile, softLimit: 1024, hardLimit: 2048}]
      systemControls: [{namespace: net.core.somaxconn, value: "1024"}]
      dockerLabels: {a: "1", both: a}
      interactive: false
      pseudoTerminal: false
  routes:
    - name: site
      port: http
      loadBalancer: public
      hosts: [a.example.com]
      paths: [/a]
      certificateArns: [$CERTIFICATE_A]
      tls: Redirect
      listenerPort: 443
      dns: false
      protocol: HTTP
      protocolVersion: HTTP1
      healthCheck: {path: /a, intervalSeconds: 15, timeoutSeconds: 4, healthyThreshold: 3, unhealthyThreshold: 4, successCodes: "200", protocol: HTTP, port: 8081}
      deregistrationDelaySeconds: 5
  network:
    subnets: {ids: [$SUBNET_A]}
    assignPublicIp: false
    createSecurityGroup: true
    allowFrom: [{cidr: 10.1.0.0/16, ports: [8080]}, {securityGroupId: $GROUP_A}]
  discovery: {name: a, srvPort: 8443}
  executionRole:
    create: true
    policyArns: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
    statements:
      - {effect: Allow, actions: ["kms:Decrypt"], resources: ["*"], conditions: {Bool: {aws:SecureTransport: "true"}}}
  taskRole:
    create: true
    policyArns: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
    statements:
      - {effect: Allow, actions: ["s3:GetObject"], resources: ["arn:aws:s3:::a/*"], conditions: {Bool: {aws:SecureTransport: "true"}}}
  logs: {enabled: true, retentionDays: 7, retainOnDelete: true, streamPrefix: a, mode: blocking, multilinePattern: ^A}
  autoscaling: {minReplicas: 2, maxReplicas: 4, cpuPercent: 50, memoryPercent: 60, requests: {perTarget: 100, route: site}}
  deployment:
    minimumHealthyPercent: 50
    maximumPercent: 150
    alarmNames: [a]
    progressDeadlineSeconds: 800
    onFailure: Keep
    revisionHistoryLimit: 5
    preDeploy: [{name: a, args: [a], env: [{name: A, value: a}], timeoutSeconds: 100}]
  tags: {a: "1", both: a}
  deletionPolicy: Retain
  suspend: false

b:
  replicas: 3
  cpu: 2048
  memory: 4 GB
  capacityProviderStrategy:
    - {capacityProvider: FARGATE, weight: 1, base: 1}
    - {capacityProvider: FARGATE_SPOT, weight: 3, base: 0}
  platformVersion: LATEST
  runtimePlatform: {cpuArchitecture: ARM64}
  ephemeralStorage: {sizeInGiB: 40}
  healthCheckGracePeriodSeconds: 20
  enableExecuteCommand: true
  availabilityZoneRebalancing: DISABLED
  propagateTags: TASK_DEFINITION
  pidMode: task
  proxyConfiguration:
    containerName: router
    properties:
      - {name: AppPorts, value: "9090"}
      - {name: ProxyIngressPort, value: "15000"}
      - {name: ProxyEgressPort, value: "15001"}
      - {name: IgnoredUID, value: "1337"}
  volumes:
    - name: data
      efsVolumeConfiguration:
        fileSystemId: fs-0bbbbbbb
        rootDirectory: /
        transitEncryption: ENABLED
        transitEncryptionPort: 2999
        authorizationConfig: {accessPointId: fsap-0bbbbbbb, iam: ENABLED}
  containers:
    - name: app
      image: example/app:1
      command: [/bin/b]
      args: [--b, --c]
      workingDir: /b
      ports:
        - {name: h2, containerPort: 9090, protocol: TCP, appProtocol: http2}
        - {containerPortRange: 7000-7010, protocol: UDP}
      env:
        - {name: OTHER, value: b}
        - {name: SECRET, valueFrom: {awsSecret: {arn: $SECRET_B, key: b, versionId: $VERSION_B, restartOnChange: false}}}
        - {name: PARAMETER, valueFrom: {awsParameter: {name: /b, restartOnChange: true}}}
        - {name: COPIED, valueFrom: {secretKeyRef: {name: b, key: B, optional: true}}}
        - {name: MAPPED, valueFrom: {configMapKeyRef: {name: b, key: B, optional: true}}}
      envFrom:
        - {prefix: M_, configMapRef: {name: b, optional: true}}
        - {prefix: S_, secretRef: {name: b, optional: true}}
      environmentFiles: [{value: "arn:aws:s3:::b/b.env", type: s3}]
      volumeMounts: [{name: data, mountPath: /b, readOnly: true}]
      volumesFrom: [{sourceContainer: router, readOnly: true}]
      dependsOn: [{containerName: router, condition: START}]
      healthCheck: {command: [CMD-SHELL, /b], interval: 20, timeout: 4, retries: 4, startPeriod: 6}
      restartPolicy: {enabled: true, ignoredExitCodes: [2], restartAttemptPeriod: 120}
      startTimeout: 40
      stopTimeout: 41
      cpu: 256
      memory: 1024
      memoryReservation: 512
      repositoryCredentials: {credentialsParameter: $SECRET_B}
      versionConsistency: disabled
      logConfiguration:
        logDriver: awsfirelens
        options: {Name: http, Host: logs.example.com}
        secretOptions: [{name: Header, valueFrom: $SECRET_B}]
      user: b
      readonlyRootFilesystem: true
      ulimits: [{name: core, softLimit: 1, hardLimit: 2}]
      systemControls: [{namespace: net.ipv4.tcp_keepalive_time, value: "60"}]
      dockerLabels: {b: "1", both: b}
      interactive: true
      pseudoTerminal: true
    - name: router
      image: example/fluent-bit:1
      essential: false
      firelensConfiguration: {type: fluentbit, options: {enable-ecs-log-metadata: "true"}}
  routes:
    - name: api
      port: h2
      loadBalancer: internal
      hosts: [b.example.com]
      paths: [/b]
      certificateArns: [$CERTIFICATE_B]
      tls: Only
      listenerPort: 8443
      dns: true
      protocol: HTTPS
      protocolVersion: HTTP2
      healthCheck: {path: /b, intervalSeconds: 20, timeoutSeconds: 6, healthyThreshold: 4, unhealthyThreshold: 5, successCodes: "204", protocol: HTTPS, port: 9091}
      deregistrationDelaySeconds: 6
  network:
    subnets: {tags: {tier: b}}
    assignPublicIp: true
    securityGroupIds: [$GROUP_A]
    allowFrom:
      - {cidr: 10.2.0.0/16, ports: [9090]}
      - {securityGroupId: $GROUP_B}
      - {service: {name: subject, namespace: default}}
  discovery: {name: b, port: h2}
  executionRole:
    policyArns: ["arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess"]
    statements:
      - {effect: Deny, actions: ["kms:Encrypt"], resources: ["arn:aws:kms:*:*:key/b"], conditions: {Bool: {aws:SecureTransport: "false"}}}
  taskRole:
    policyArns: ["arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess"]
    statements:
      - {effect: Deny, actions: ["s3:PutObject"], resources: ["arn:aws:s3:::b/*"], conditions: {Bool: {aws:SecureTransport: "false"}}}
  logs: {retentionDays: 14, retainOnDelete: false, streamPrefix: b, mode: non-blocking, maxBufferSize: 5m, datetimeFormat: "%Y"}
  autoscaling: {minReplicas: 3, maxReplicas: 5, cpuPercent: 70, requests: {perTarget: 200, route: api}}
  deployment:
    minimumHealthyPercent: 75
    maximumPercent: 175
    alarmNames: [b]
    progressDeadlineSeconds: 700
    onFailure: Rollback
    revisionHistoryLimit: 6
    preDeploy: [{name: b, container: app, args: [b], env: [{name: B, value: b}], timeoutSeconds: 200}]
  tags: {b: "1", both: b}
  deletionPolicy: Delete
