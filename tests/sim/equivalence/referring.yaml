# References, files, an EBS volume, and the rest of scaling and rolling.
least:
  containers: [{name: web, image: example/web:1}]

a:
  enableECSManagedTags: false
  containers:
    - name: web
      image: example/web:1
      ports: [{containerPort: 8080}]
      env:
        - {name: A, valueFrom: {stackOutput: {stack: a, key: Secret}}}
        - {name: B, valueFrom: {stackOutput: {stack: a, nestedStack: Inner, resource: Role}}}
        - {name: C, valueFrom: {awsSecret: {name: a}}}
  routes: [{name: site}]
  taskRole: {arnFrom: {stackOutput: {stack: a, resource: Role}}}
  executionRole: {arnFrom: {stackOutput: {stack: a, resource: Role}}}
  network:
    subnetsFrom: {stackOutput: {stack: a, key: Subnets}}
    securityGroups: [{name: a}, {tags: {name: b}}]
  discovery: {registryArnFrom: {stackOutput: {stack: a, key: Registry}}}
  volumes:
    - {name: conf, configMap: {name: a, defaultMode: 256, optional: false, items: [{key: A, path: a/a, mode: 292}]}}
    - {name: keys, secret: {secretName: a, defaultMode: 256, optional: false, items: [{key: A, path: a/a, mode: 292}]}}
    - name: data
      managedEBSVolume:
        snapshotId: snap-0a
        volumeInitializationRate: 100
        iops: 4000
        throughput: 200
        kmsKeyId: arn:aws:kms:us-east-1:123456789012:key/a
  autoscaling:
    minReplicas: 1
    maxReplicas: 4
    responseTime: {milliseconds: 500, route: site}
    queue: {name: a, messagesPerTask: 10}
    additionalQueues: [{nameFrom: {stackOutput: {stack: b, resource: Queue}}, messagesPerTask: 20}]
    metrics: [{namespace: A, name: A, dimensions: {a: a}, statistic: Sum, target: 1.5}]
    schedules: [{name: a, schedule: "0 0 29 2 *", timeZone: Europe/London, minReplicas: 1, maxReplicas: 5}]
    scaleInCooldownSeconds: 100
    scaleOutCooldownSeconds: 50
  deployment:
    minimumHealthyPercent: 50
    circuitBreaker: {thresholdConfiguration: {type: COUNT, value: 2}, resetOnHealthyTask: false}
    earlySuccessCriteria: {healthyPercent: 80, sourceServiceRevisionCleanup: DEFERRED}

b:
  containers:
    - name: web
      image: example/web:1
      env:
        - {name: A, valueFrom: {stackOutput: {export: b}}}
        - {name: C, valueFrom: {awsSecret: {stackOutput: {stack: b, key: Secret}}}}
  network:
    securityGroups: [{stackOutput: {export: b}}]
  volumes:
    - {name: conf, configMap: {name: b}}
    - {name: keys, secret: {secretName: b}}
    - name: data
      managedEBSVolume: {sizeInGiB: 20, volumeType: gp2, filesystemType: ext4, encrypted: false, roleArn: $ECS_ROLE}
    - name: shared
      efsVolumeConfiguration:
        fileSystemIdFrom: {stackOutput: {stack: b, resource: Files}}
        transitEncryption: ENABLED
        authorizationConfig: {accessPointIdFrom: {stackOutput: {stack: b, resource: AccessPoint}}}
  autoscaling:
    minReplicas: 1
    maxReplicas: 4
    queue: {nameFrom: {stackOutput: {stack: b, resource: Queue}}, messagesPerTask: 5}
    additionalQueues: [{name: a, messagesPerTask: 30}]
    schedules: [{name: b, schedule: "@yearly"}]
  deployment:
    strategy: BlueGreen
    bakeTimeMinutes: 0
    lifecycleHooks:
      - hookTargetArn: arn:aws:lambda:us-east-1:123456789012:function:b
        lifecycleStages: [POST_SCALE_UP, PRE_SCALE_UP]
        hookDetails: {b: 1}
        roleArn: $ECS_ROLE
