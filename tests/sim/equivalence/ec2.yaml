# What only container instances and the bridge network mode offer.
least:
  launchType: EC2
  networkMode: bridge
  containers: [{name: web, image: example/web:1, memory: 64}]

a:
  launchType: EC2
  networkMode: bridge
  pidMode: host
  ipcMode: host
  placementStrategy: [{type: spread, field: "attribute:ecs.availability-zone"}]
  placementConstraints: [{type: distinctInstance}]
  taskPlacementConstraints: [{type: memberOf, expression: "attribute:ecs.cpu-architecture == x86_64"}]
  volumes:
    - {name: host, host: {sourcePath: /a}}
    - name: docker
      dockerVolumeConfiguration: {scope: task, driver: local, driverOpts: {a: "1"}, labels: {a: "1"}}
  containers:
    - name: web
      image: example/web:2
      memory: 128
      ports: [{containerPort: 8080, hostPort: 0}]
      privileged: false
      linuxParameters:
        capabilities: {add: [SYS_PTRACE], drop: [MKNOD]}
        devices: [{hostPath: /dev/a, containerPath: /dev/a, permissions: [read]}]
        initProcessEnabled: false
        sharedMemorySize: 32
        tmpfs: [{containerPath: /a, size: 8, mountOptions: [noexec]}]
        maxSwap: 64
        swappiness: 10
      dockerSecurityOptions: [no-new-privileges]
      credentialSpecs: ["credentialspec:arn:aws:s3:::a/a.json"]
      hostname: a
      dnsServers: [10.0.0.2]
      dnsSearchDomains: [a.example.com]
      extraHosts: [{hostname: a, ipAddress: 10.0.0.3}]
  routes: [{paths: [/], healthCheck: {path: /a}}]
  discovery: {name: web}

b:
  launchType: EC2
  networkMode: bridge
  cpu: 512
  memory: 512
  pidMode: task
  ipcMode: none
  placementStrategy: [{type: binpack, field: memory}, {type: random}]
  placementConstraints: [{type: memberOf, expression: "attribute:ecs.instance-type =~ g5.*"}]
  taskPlacementConstraints: [{expression: "attribute:ecs.os-type == linux"}]
  volumes:
    - {name: host, host: {sourcePath: /b}}
    - name: docker
      dockerVolumeConfiguration: {scope: shared, autoprovision: true, driver: rexray, driverOpts: {b: "1"}, labels: {b: "1"}}
  containers:
    - name: web
      image: example/web:2
      ports: [{containerPort: 8080, hostPort: 80}]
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
      hostname: b
      links: [cache]
      dnsServers: [10.0.1.2, 10.0.0.2]
      dnsSearchDomains: [b.example.com]
      extraHosts: [{hostname: b, ipAddress: 10.0.1.3}]
    - {name: cache, image: example/cache:1}
    - {name: offline, image: example/offline:1, disableNetworking: true}
  routes: [{paths: [/], healthCheck: {intervalSeconds: 30}, deregistrationDelaySeconds: 1}]
  discovery: {name: web}
