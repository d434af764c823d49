# What the generator may do to a service. Its spec is one value of each field here, merged in this order. A field
# starts with its first value, and is edited in proportion to its weight. A value called bad-… is meant to fail.
#
# Lists are joined, and their items are merged by name. `key!` replaces instead, and null removes.
# `annotations` goes into the metadata. $NAME is the service's name, and the rest is in simulation/scenery.rs.

- field: environment
  weight: 0
  values:
    default: {}
    second: {environmentName: second}

- field: port
  weight: 8
  values:
    "8080": {containers: [{name: web, ports: [{name: http, containerPort: 8080}]}], routes: [{name: http, port: http}]}
    "9090": {containers: [{name: web, ports: [{name: http, containerPort: 9090}]}], routes: [{name: http, port: 9090}]}

- field: hosts
  weight: 12
  values:
    own: {routes: [{name: http, hosts: [$NAME.example.com]}]}
    none: {}
    shared: {routes: [{name: http, hosts: [www.example.com]}]}
    wide: {routes: [{name: http, hosts: ["*.example.com"]}]}
    narrow: {routes: [{name: http, hosts: ["*.eu.example.com"]}]}
    four: {routes: [{name: http, hosts: [$NAME.example.com, $NAME-2.example.com, $NAME-3.example.com, $NAME.example.org]}]}

- field: paths
  weight: 10
  values:
    all: {}
    own: {routes: [{name: http, paths: [/$NAME]}]}
    a: {routes: [{name: http, paths: [/a]}]}
    b: {routes: [{name: http, paths: [/b]}]}
    two: {routes: [{name: http, paths: [/$NAME, /a/$NAME]}]}

- field: loadBalancer
  weight: 8
  values:
    public: {}
    internal: {routes: [{name: http, loadBalancer: internal}]}
    borrowed: {routes: [{name: http, loadBalancer: borrowed}]}

- field: listener
  weight: 4
  values:
    plain: {}
    redirect: {routes: [{name: http, certificateArns: [$CERTIFICATE_A]}]}
    only: {routes: [{name: http, certificateArns: [$CERTIFICATE_B], tls: Only, listenerPort: 8443}]}
    http2: {routes: [{name: http, certificateArns: [$CERTIFICATE_A], protocolVersion: HTTP2}]}
    disabled: {routes: [{name: http, tls: Disabled, listenerPort: 8000}]}
    unnamed: {routes: [{name: http, dns: false}]}

- field: protocol
  weight: 3
  values:
    http: {}
    https: {routes: [{name: http, protocol: HTTPS}]}

- field: healthCheck
  weight: 5
  values:
    default: {}
    path: {routes: [{name: http, healthCheck: {path: /health, successCodes: "200,204"}}]}
    timing:
      routes:
        - name: http
          healthCheck: {intervalSeconds: 15, timeoutSeconds: 4, healthyThreshold: 3, unhealthyThreshold: 4}
          deregistrationDelaySeconds: 5
    port: {routes: [{name: http, healthCheck: {port: 8081, protocol: HTTP}, deregistrationDelaySeconds: 90}]}

- field: image
  weight: 8
  values:
    one: {containers: [{name: web, image: example/web:1}]}
    two: {containers: [{name: web, image: example/web:2}]}
    old: {containers: [{name: web, image: example/old:1}], routes: [{name: http, healthCheck: {path: /old}}]}
    new: {containers: [{name: web, image: example/new:1}], routes: [{name: http, healthCheck: {path: /new}}]}
    bad-crashing: {containers: [{name: web, image: example/crashing:1}]}
    bad-missing: {containers: [{name: web, image: example/missing:1}]}
    bad-unhealthy: {containers: [{name: web, image: example/unhealthy:1}]}

- field: secondRoute
  weight: 3
  values:
    none: {}
    admin:
      containers: [{name: web, ports: [{name: admin, containerPort: 7000}]}]
      routes: [{name: admin, port: admin, loadBalancer: internal, paths: [/admin/$NAME], healthCheck: {path: /admin}}]
    extra:
      containers: [{name: web, ports: [{name: extra, containerPort: 7001, protocol: TCP, appProtocol: http}]}]
      routes: [{name: extra, port: extra, paths: [/admin/$NAME], healthCheck: {path: /admin}}]

- field: routeOptions
  weight: 4
  values:
    none: {}
    header: {routes: [{name: http, match: {headers: [{name: x-track, values: [$NAME]}]}, stripPrefix: true}]}
    query: {routes: [{name: http, match: {query: [{name: track, values: [$NAME]}], methods: [POST]}}]}
    source: {routes: [{name: http, match: {sourceCidrs: [203.0.113.0/24]}}]}
    sticky: {routes: [{name: http, stickiness: {durationSeconds: 600}, slowStartSeconds: 30}]}
    least: {routes: [{name: http, algorithm: least_outstanding_requests}]}

- field: login
  weight: 5
  values:
    none: {}
    oidc:
      routes:
        - name: http
          certificateArns: [$CERTIFICATE_A]
          auth:
            oidc:
              issuer: https://id.test
              authorizationEndpoint: https://id.test/auth
              tokenEndpoint: https://id.test/token
              userInfoEndpoint: https://id.test/me
              clientId: web
              clientSecret: {secretKeyRef: {name: a, key: A}}
              scope: openid email
              sessionTimeoutSeconds: 3600
              onUnauthenticatedRequest: deny
    cognito:
      routes:
        - name: http
          certificateArns: [$CERTIFICATE_A]
          auth:
            cognito:
              userPoolArn: arn:aws:cognito-idp:$REGION:$ACCOUNT:userpool/pool
              userPoolClientId: web
              userPoolDomain: shop
              scope: openid email
              sessionTimeoutSeconds: 3600
              onUnauthenticatedRequest: deny
    private:
      containers: [{name: web, ports: [{name: private, containerPort: 7002}]}]
      routes:
        - name: private
          port: private
          hosts: [$NAME.example.com]
          paths: [/$NAME/private]
          certificateArns: [$CERTIFICATE_A]
          healthCheck: {path: /admin}
          auth:
            jwt:
              issuer: https://id.test
              jwksEndpoint: https://id.test/keys
              additionalClaims: [{name: aud, format: string-array, values: [shop]}]

- field: answer
  weight: 3
  values:
    none: {}
    respond: {routes: [{name: answer, hosts: [$NAME.example.com], paths: [/robots.txt], respond: {statusCode: 200, body: "{}", contentType: application/json}}]}
    redirect:
      routes:
        - name: answer
          hosts: [old-$NAME.example.com]
          redirect: {protocol: HTTPS, host: $NAME.example.com, port: 8443, path: /new, query: old=1, statusCode: 302}

- field: stream
  weight: 5
  values:
    none: {}
    tcp:
      containers: [{name: web, ports: [{name: stream, containerPort: 5672}]}]
      routes: [{name: stream, port: stream, loadBalancer: edge, protocol: TCP, listenerPort: 8000, hosts: [mq-$NAME.example.com]}]
    tls:
      containers: [{name: web, ports: [{name: stream, containerPort: 5672}]}]
      routes: [{name: stream, port: stream, loadBalancer: edge, protocol: TLS, listenerPort: 8443, certificateArns: [$CERTIFICATE_A]}]
    udp:
      containers: [{name: web, ports: [{name: stream, containerPort: 5353, protocol: UDP}]}]
      routes: [{name: stream, port: stream, loadBalancer: edge, protocol: UDP, listenerPort: 8000, healthCheck: {port: http}}]

- field: count
  weight: 6
  values:
    two: {replicas: 2}
    one: {replicas: 1}
    three: {replicas: 3}
    zero: {replicas: 0}
    live: {}
    cpu: {autoscaling: {minReplicas: 2, maxReplicas: 4, cpuPercent: 50}}
    requests: {autoscaling: {minReplicas: 1, maxReplicas: 3, memoryPercent: 60, requests: {perTarget: 100, route: http}}}
    queues:
      autoscaling:
        minReplicas: 1
        maxReplicas: 3
        queue: {name: a, messagesPerTask: 10}
        additionalQueues: [{nameFrom: {stackOutput: {stack: b, resource: Queue}}, messagesPerTask: 20}]
        metrics: [{namespace: A, name: A, dimensions: {a: a}, statistic: Sum, target: 1.5}]
        scaleInCooldownSeconds: 100
    scheduled:
      autoscaling:
        minReplicas: 2
        maxReplicas: 3
        queue: {nameFrom: {stackOutput: {stack: b, resource: Queue}}, messagesPerTask: 5}
        additionalQueues: [{name: a, messagesPerTask: 30}]
        responseTime: {milliseconds: 500, route: http}
        schedules: [{name: leap, schedule: "0 0 29 2 *", timeZone: Europe/London, minReplicas: 2, maxReplicas: 4}]
        scaleOutCooldownSeconds: 50

- field: strategy
  weight: 6
  values:
    rolling: {}
    half: {deployment: {minimumHealthyPercent: 50, maximumPercent: 200}}
    early: {deployment: {minimumHealthyPercent: 50, earlySuccessCriteria: {healthyPercent: 50, sourceServiceRevisionCleanup: DEFERRED}}}
    hooked:
      deployment:
        strategy: BlueGreen
        bakeTimeMinutes: 0
        lifecycleHooks:
          - {hookTargetArn: "arn:aws:lambda:$REGION:$ACCOUNT:function:a", lifecycleStages: [POST_SCALE_UP], hookDetails: {a: 1}}
          - {hookTargetArn: "arn:aws:lambda:$REGION:$ACCOUNT:function:b", lifecycleStages: [PRE_SCALE_UP], roleArn: $ECS_ROLE}
    blue-green: {deployment: {strategy: BlueGreen, bakeTimeMinutes: 1}}
    canary: {deployment: {strategy: Canary, bakeTimeMinutes: 0, canary: {percent: 25, waitMinutes: 1}}}
    linear: {deployment: {strategy: Linear, bakeTimeMinutes: 0, linear: {stepPercent: 50, waitMinutes: 1}}}
    promoted: {deployment: {strategy: BlueGreen, bakeTimeMinutes: 1, promotion: Manual}}
    promoted-canary: {deployment: {strategy: Canary, bakeTimeMinutes: 0, canary: {percent: 25, waitMinutes: 1}, promotion: Manual}}
    previewed:
      deployment: {strategy: BlueGreen, bakeTimeMinutes: 0, promotion: Manual}
      routes: [{name: http, preview: {hosts: [next-$NAME.example.com]}}]

- field: after
  weight: 6
  only: shop/api
  values:
    none: {}
    cart: {deployment: {after: [{service: cart}]}}
    bad-job: {deployment: {after: [{job: absent}]}}

# A move is an episode of its own.
- field: move
  weight: 0
  values:
    none: {}
    to-shop: {movedTo: {name: basket}}
    to-blog: {movedTo: {namespace: blog, name: basket}}
    from-shop: {movedFrom: {namespace: shop, name: cart}}

- field: steps
  weight: 3
  values:
    none: {}
    one: {deployment: {preDeploy: [{name: migrate, container: web, args: [migrate]}]}}
    two:
      deployment:
        preDeploy:
          - {name: check, container: web, args: [check], env: [{name: A, value: a}], timeoutSeconds: 300}
          - {name: migrate, container: web, args: [migrate]}
    bad-step: {deployment: {preDeploy: [{name: migrate, container: web, args: [fail]}]}}

- field: rollout
  weight: 2
  values:
    default: {}
    keep: {deployment: {onFailure: Keep, revisionHistoryLimit: 1}, healthCheckGracePeriodSeconds: 10}
    alarm: {deployment: {alarmNames: [a], progressDeadlineSeconds: 600}}
    breaker:
      deployment: {circuitBreaker: {thresholdConfiguration: {type: COUNT, value: 4}, resetOnHealthyTask: false}}
      enableECSManagedTags: false

- field: allowFrom
  weight: 9
  values:
    none: {}
    many: {network: {allowFrom: $35_RANGES_10}}
    many-others: {network: {allowFrom: $35_RANGES_11}}
    range: {network: {allowFrom: [{cidr: 10.10.0.0/24}, {securityGroupId: $GROUP}]}}
    peers: {network: {allowFrom: [{service: {name: cart, namespace: shop}}, {service: {name: api}, ports: [8080]}]}}

- field: network
  weight: 2
  values:
    default: {}
    ids: {network: {subnets: {ids: [$SUBNET_A, $SUBNET_B]}, securityGroupIds: [$GROUP]}}
    tags: {network: {subnets: {tags: {tier: all}}, assignPublicIp: true}}
    referred:
      network:
        subnetsFrom: {stackOutput: {stack: a, key: Subnets}}
        securityGroups: [{name: foreign}, {stackOutput: {export: a}}]
    selected: {network: {securityGroups: [{tags: {role: db}}]}}

- field: discovery
  weight: 4
  values:
    none: {}
    own: {discovery: {name: $NAME}}
    shared: {discovery: {name: shared}}
    port: {discovery: {name: $NAME, port: http}}
    srv: {discovery: {name: $NAME-srv, srvPort: 8443}}
    referred: {discovery: {registryArnFrom: {stackOutput: {stack: a, key: Registry}}}}

- field: serviceConnect
  weight: 7
  values:
    none: {}
    client: {serviceConnect: {}}
    server: {serviceConnect: {services: [{port: http, dnsName: $NAME, clientPort: 80}]}}
    renamed: {serviceConnect: {services: [{port: http, dnsName: $NAME-2, clientPort: 81, idleTimeoutSeconds: 60}]}}
    elsewhere:
      containers: [{name: web, ports: [{name: rpc, containerPort: 7003, appProtocol: grpc}]}]
      serviceConnect:
        namespace: foreign.internal
        services: [{port: rpc, discoveryName: $NAME-rpc, ingressPortOverride: 7004, perRequestTimeoutSeconds: 60}]
        logConfiguration: {logDriver: splunk, options: {splunk-url: "https://logs.test"}, secretOptions: [{name: splunk-token, valueFrom: $SECRET_A}]}

- field: taskRole
  weight: 4
  values:
    none: {}
    admin: {taskRole: {policyArns: ["arn:aws:iam::aws:policy/AdministratorAccess"]}}
    read: {taskRole: {create: true, statements: [{actions: ["s3:GetObject"], resources: ["arn:aws:s3:::a/*"]}]}}
    write:
      taskRole:
        statements:
          - {effect: Allow, actions: ["s3:*"], resources: ["arn:aws:s3:::b/*"]}
          - {effect: Deny, actions: ["s3:DeleteObject"], resources: ["arn:aws:s3:::b/kept"]}
          - {effect: Deny, actions: ["s3:PutObject"], resources: ["arn:aws:s3:::b/*"], conditions: {Bool: {aws:SecureTransport: "false"}}}
    exec: {enableExecuteCommand: true}
    existing: {taskRole: {arn: $ROLE_A}}
    referred: {taskRole: {arnFrom: {stackOutput: {stack: a, resource: Role}}}}

- field: executionRole
  weight: 1
  values:
    default: {}
    more:
      executionRole:
        create: true
        policyArns: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
        statements:
          - {effect: Allow, actions: ["kms:Decrypt"], resources: ["*"], conditions: {Bool: {aws:SecureTransport: "true"}}}
    existing: {executionRole: {arn: $ROLE_B}}
    referred: {executionRole: {arnFrom: {stackOutput: {stack: b, resource: Role}}}}

- field: configuration
  weight: 4
  values:
    none: {}
    keys:
      containers:
        - name: web
          env:
            - {name: PLAIN, value: a}
            - {name: COPIED, valueFrom: {secretKeyRef: {name: a, key: A, optional: false}}}
            - {name: MAPPED, valueFrom: {configMapKeyRef: {name: a, key: A, optional: false}}}
    whole:
      containers:
        - name: web
          envFrom:
            - {prefix: MAP_, configMapRef: {name: b, optional: true}}
            - {prefix: SECRET_, secretRef: {name: a, optional: false}}
    aws:
      containers:
        - name: web
          env:
            - {name: A, valueFrom: {awsSecret: {arn: $SECRET_A, key: a, versionStage: AWSCURRENT, restartOnChange: true}}}
            - {name: B, valueFrom: {awsSecret: {arn: $SECRET_B, versionId: $VERSION_B}}}
            - {name: C, valueFrom: {awsParameter: {name: /a, restartOnChange: true}}}
          environmentFiles: [{value: "arn:aws:s3:::a/a.env", type: s3}]
          repositoryCredentials: {credentialsParameter: $SECRET_A}
    referred:
      containers:
        - name: web
          env:
            - {name: A, valueFrom: {stackOutput: {stack: a, key: Subnets}}}
            - {name: B, valueFrom: {stackOutput: {stack: a, nestedStack: Inner, resource: Role}}}
            - {name: C, valueFrom: {stackOutput: {export: a}}}
            - {name: D, valueFrom: {awsSecret: {name: a}}}
            - {name: E, valueFrom: {awsSecret: {stackOutput: {stack: b, key: Secret}}}}
    files:
      volumes:
        - {name: conf, configMap: {name: a, defaultMode: 256, optional: true, items: [{key: A, path: a/a, mode: 292}]}}
        - {name: keys, secret: {secretName: a, defaultMode: 256, optional: true, items: [{key: A, path: a/a, mode: 292}]}}
      containers: [{name: web, volumeMounts: [{name: conf, mountPath: /conf}, {name: keys, mountPath: /keys}]}]
    bad-reference: {containers: [{name: web, env: [{name: A, valueFrom: {stackOutput: {export: missing}}}]}]}
    bad-missing: {containers: [{name: web, envFrom: [{configMapRef: {name: missing}}]}]}

- field: logs
  weight: 2
  values:
    default: {}
    kept: {logs: {retentionDays: 7, retainOnDelete: true, streamPrefix: a, mode: blocking, multilinePattern: ^A}}
    dropped: {logs: {retentionDays: 14, retainOnDelete: false, mode: non-blocking, maxBufferSize: 5m, datetimeFormat: "%Y"}}
    existing: {logs: {groupName: foreign-a}}
    disabled: {logs: {enabled: false}}

- field: container
  weight: 1
  values:
    default: {}
    process:
      containers:
        - name: web
          command: [/bin/a]
          args: [--a]
          workingDir: /a
          user: a
          interactive: true
          pseudoTerminal: true
          readonlyRootFilesystem: true
          dockerLabels: {a: "1"}
          versionConsistency: disabled
          ulimits: [{name: nofile, softLimit: 1024, hardLimit: 2048}]
          systemControls: [{namespace: net.core.somaxconn, value: "1024"}]
    supervised:
      containers:
        - name: web
          cpu: 128
          memory: 256
          memoryReservation: 128
          healthCheck: {command: [CMD, /a], interval: 10, timeout: 3, retries: 2, startPeriod: 5}
          restartPolicy: {enabled: true, ignoredExitCodes: [1], restartAttemptPeriod: 60}
          startTimeout: 30
          stopTimeout: 31
    sidecar:
      containers:
        - name: web
          volumesFrom: [{sourceContainer: router, readOnly: true}]
          dependsOn: [{containerName: router, condition: START}]
          logConfiguration:
            logDriver: awsfirelens
            options: {Name: http, Host: logs.example.com}
            secretOptions: [{name: Header, valueFrom: $SECRET_B}]
        - name: router
          image: example/fluent-bit:1
          essential: false
          firelensConfiguration: {type: fluentbit, options: {enable-ecs-log-metadata: "true"}}

- field: task
  weight: 1
  only: fargate
  values:
    default: {}
    large:
      cpu: 1
      memory: 2Gi
      pidMode: task
      ephemeralStorage: {sizeInGiB: 30}
      runtimePlatform: {cpuArchitecture: ARM64, operatingSystemFamily: LINUX}
      containers: [{name: web, ports: [{containerPortRange: 6000-6010, protocol: UDP}]}]
    files:
      volumes:
        - name: data
          efsVolumeConfiguration:
            fileSystemId: fs-0bbbbbbb
            rootDirectory: /
            transitEncryption: ENABLED
            transitEncryptionPort: 2999
            authorizationConfig: {accessPointId: fsap-0bbbbbbb, iam: ENABLED}
      containers: [{name: web, volumeMounts: [{name: data, mountPath: /b, readOnly: true}]}]
    referred:
      volumes:
        - name: data
          efsVolumeConfiguration:
            fileSystemIdFrom: {stackOutput: {stack: a, resource: Files}}
            transitEncryption: ENABLED
            authorizationConfig: {accessPointIdFrom: {stackOutput: {stack: a, resource: AccessPoint}}}
    mesh:
      proxyConfiguration:
        type: APPMESH
        containerName: web
        properties:
          - {name: AppPorts, value: "8080"}
          - {name: ProxyIngressPort, value: "15000"}
          - {name: ProxyEgressPort, value: "15001"}
          - {name: IgnoredGID, value: "1337"}

- field: disk
  weight: 3
  only: fargate
  values:
    none: {}
    small: {volumes: [{name: disk, managedEBSVolume: {sizeInGiB: 10, volumeType: gp2, filesystemType: ext4, encrypted: false, roleArn: $ECS_ROLE}}]}
    copy:
      volumes:
        - name: disk
          managedEBSVolume:
            snapshotId: snap-0a
            volumeInitializationRate: 100
            iops: 4000
            throughput: 200
            kmsKeyId: arn:aws:kms:$REGION:$ACCOUNT:key/a

- field: capacity
  weight: 2
  only: fargate
  values:
    default: {}
    fargate: {launchType: FARGATE, platformVersion: 1.4.0}
    spot:
      capacityProviderStrategy:
        - {capacityProvider: FARGATE, weight: 1, base: 1}
        - {capacityProvider: FARGATE_SPOT, weight: 3}
    bad-instances: {launchType: EC2, networkMode: bridge, containers: [{name: web, memory: 128}]}

- field: instances
  weight: 40
  only: instances
  values:
    none: {}
    plain: {launchType: EC2, networkMode: bridge, memory: 512}
    placed:
      launchType: EC2
      networkMode: bridge
      memory: 512
      ipcMode: host
      placementStrategy: [{type: binpack, field: memory}]
      placementConstraints: [{type: memberOf, expression: "attribute:ecs.instance-type =~ g5.*"}]
      taskPlacementConstraints: [{type: memberOf, expression: "attribute:ecs.os-type == linux"}]
      volumes:
        - {name: host, host: {sourcePath: /b}}
        - name: docker
          dockerVolumeConfiguration: {scope: shared, autoprovision: true, driver: rexray, driverOpts: {b: "1"}, labels: {b: "1"}}
    privileged:
      launchType: EC2
      networkMode: bridge
      memory: 512
      containers:
        - name: web
          ports: [{name: http, hostPort: 0}]
          resourceRequirements: [{type: GPU, value: "1"}]
          privileged: true
          linuxParameters:
            capabilities: {add: [NET_ADMIN], drop: [CHOWN]}
            devices: [{hostPath: /dev/b, containerPath: /dev/c, permissions: [read, write]}]
            initProcessEnabled: true
            sharedMemorySize: 64
            tmpfs: [{containerPath: /b, size: 16, mountOptions: [ro]}]
            maxSwap: 128
            swappiness: 20
          dockerSecurityOptions: ["label:disable"]
          credentialSpecs: ["credentialspec:arn:aws:s3:::a/a.json"]
          hostname: b
          links: [cache]
          dnsServers: [10.0.0.2]
          dnsSearchDomains: [b.example.com]
          extraHosts: [{hostname: b, ipAddress: 10.0.1.3}]
        - {name: cache, image: example/cache:1}
        - {name: offline, image: example/offline:1, disableNetworking: true}
    windows:
      launchType: EC2
      networkMode: default
      memory: 512
      runtimePlatform: {operatingSystemFamily: WINDOWS_SERVER_2022_CORE}
      volumes:
        - name: share
          fsxWindowsFileServerVolumeConfiguration:
            fileSystemId: fs-0aaaaaaa
            rootDirectory: share
            authorizationConfig: {credentialsParameter: /a, domain: a.example.com}

- field: settings
  weight: 2
  values:
    default: {}
    tags: {tags: {team: $NAME}, propagateTags: TASK_DEFINITION}
    unbalanced: {availabilityZoneRebalancing: DISABLED, tags: {cost: "1"}}
    retain: {deletionPolicy: Retain}
    suspend: {suspend: true}

- field: annotations
  weight: 2
  values:
    none: {}
    restart: {annotations: {ecs-operator.dev/restart: "1"}}
    reconcile: {annotations: {ecs-operator.dev/reconcile: "1"}}
    replicas: {annotations: {ecs-operator.dev/replicas: "3"}}

- field: typo
  weight: 2
  values:
    none: {}
    bad-port: {routes: [{name: http, port: htpp}]}
    bad-balancer: {routes: [{name: http, loadBalancer: pubilc}]}

- field: worker
  weight: 2
  values:
    routed: {}
    unrouted: {routes: null, autoscaling: {requests: null}}

# Two services in one foreign target group would get each other's requests.
- field: attachment
  weight: 2
  only: shop/cart
  values:
    none: {}
    group:
      routes!: [{name: http, port: http, targetGroupArn: $TARGET_GROUP}]
      discovery!: {registryArn: $REGISTRY}
    bare:
      routes!: [{name: http, port: http, targetGroupArn: $TARGET_GROUP}]
      network!: {createSecurityGroup: false, securityGroupIds: [$BACKEND_GROUP]}
