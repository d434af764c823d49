---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ecsservices.ecs-operator.dev
spec:
  group: ecs-operator.dev
  names:
    categories:
    - ecs
    kind: EcsService
    plural: ecsservices
    shortNames:
    - ecssvc
    singular: ecsservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.readyReplicas
      name: Running
      type: integer
    - jsonPath: .status.replicas
      name: Desired
      type: integer
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.images
      name: Images
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "An Amazon ECS service with everything it needs: roles, security group, logs, routes and DNS."
        properties:
          spec:
            description: The service as it should run.
            properties:
              adopt:
                description: Takes over a service that already runs in the environment's cluster. Immutable.
                properties:
                  serviceName:
                    description: The ECS service's name.
                    maxLength: 255
                    minLength: 1
                    pattern: ^[A-Za-z0-9_-]+$
                    type: string
                    x-kubernetes-validations:
                    - message: adopt is immutable
                      rule: self == oldSelf
                required:
                - serviceName
                type: object
              autoscaling:
                description: Lets Application Auto Scaling choose the number of tasks.
                properties:
                  additionalQueues:
                    description: Further queues. The one that calls for the most tasks decides.
                    items:
                      properties:
                        messagesPerTask:
                          description: How many messages, waiting or being worked on, each task should have.
                          format: int32
                          minimum: 1.0
                          type: integer
                          maximum: 2147483647
                        name:
                          description: The name of a queue in the environment's account and region.
                          pattern: ^[A-Za-z0-9_-]{1,80}([.]fifo)?$
                          type: string
                        nameFrom:
                          description: Where to find the queue's name, URL or ARN.
                          properties:
                            stackOutput:
                              description: A value from CloudFormation.
                              properties:
                                export:
                                  description: The name of an export, in place of all the others.
                                  pattern: ^[-:A-Za-z0-9]{1,255}$
                                  type: string
                                key:
                                  description: The key of one of the stack's outputs.
                                  pattern: ^[A-Za-z0-9]{1,255}$
                                  type: string
                                nestedStack:
                                  description: The logical id of a stack inside `stack`, which is then read in its place.
                                  pattern: ^[A-Za-z0-9]{1,255}$
                                  type: string
                                resource:
                                  description: >-
                                    The logical id of one of the stack's resources, in place of `key`. The value is
                                    its physical id.
                                  pattern: ^[A-Za-z0-9]{1,255}$
                                  type: string
                                stack:
                                  description: The name of a stack in the environment's account and region.
                                  pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: set either export alone, or stack with one of key and resource
                                rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                          required:
                          - stackOutput
                          type: object
                      required:
                      - messagesPerTask
                      type: object
                      x-kubernetes-validations:
                      - message: set either name or nameFrom
                        rule: has(self.name) != has(self.nameFrom)
                    maxItems: 20
                    type: array
                  cpuPercent:
                    description: The average CPU use to aim for.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  maxReplicas:
                    description: The most tasks.
                    format: int32
                    maximum: 5000.0
                    minimum: 0.0
                    type: integer
                  memoryPercent:
                    description: The average memory use to aim for.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  metrics:
                    description: CloudWatch metrics to hold at a target. Each has to fall as tasks are added.
                    items:
                      properties:
                        dimensions:
                          additionalProperties:
                            type: string
                          description: All the dimensions that it is published with.
                          type: object
                        name:
                          description: The metric's name.
                          maxLength: 255
                          minLength: 1
                          type: string
                        namespace:
                          description: The metric's namespace.
                          maxLength: 255
                          minLength: 1
                          type: string
                        statistic:
                          description: "Default: Average."
                          enum:
                          - Average
                          - Minimum
                          - Maximum
                          - SampleCount
                          - Sum
                          type: string
                        target:
                          description: The value to aim for, above 0.
                          format: double
                          maximum: 1000000000000000.0
                          minimum: 0.0
                          type: number
                      required:
                      - name
                      - namespace
                      - target
                      type: object
                    maxItems: 10
                    type: array
                  minReplicas:
                    description: The fewest tasks.
                    format: int32
                    maximum: 5000.0
                    minimum: 0.0
                    type: integer
                  queue:
                    description: Scales on the messages in an SQS queue, also from and to no tasks.
                    properties:
                      messagesPerTask:
                        description: How many messages, waiting or being worked on, each task should have.
                        format: int32
                        minimum: 1.0
                        type: integer
                        maximum: 2147483647
                      name:
                        description: The name of a queue in the environment's account and region.
                        pattern: ^[A-Za-z0-9_-]{1,80}([.]fifo)?$
                        type: string
                      nameFrom:
                        description: Where to find the queue's name, URL or ARN.
                        properties:
                          stackOutput:
                            description: A value from CloudFormation.
                            properties:
                              export:
                                description: The name of an export, in place of all the others.
                                pattern: ^[-:A-Za-z0-9]{1,255}$
                                type: string
                              key:
                                description: The key of one of the stack's outputs.
                                pattern: ^[A-Za-z0-9]{1,255}$
                                type: string
                              nestedStack:
                                description: The logical id of a stack inside `stack`, which is then read in its place.
                                pattern: ^[A-Za-z0-9]{1,255}$
                                type: string
                              resource:
                                description: >-
                                  The logical id of one of the stack's resources, in place of `key`. The value is
                                  its physical id.
                                pattern: ^[A-Za-z0-9]{1,255}$
                                type: string
                              stack:
                                description: The name of a stack in the environment's account and region.
                                pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                                type: string
                            type: object
                            x-kubernetes-validations:
                            - message: set either export alone, or stack with one of key and resource
                              rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                        required:
                        - stackOutput
                        type: object
                    required:
                    - messagesPerTask
                    type: object
                    x-kubernetes-validations:
                    - message: set either name or nameFrom
                      rule: has(self.name) != has(self.nameFrom)
                  requests:
                    description: Scales on the requests that a route receives.
                    properties:
                      perTarget:
                        description: Requests a minute for each task.
                        format: int32
                        minimum: 1.0
                        type: integer
                        maximum: 2147483647
                      route:
                        description: The route to count. Optional if there is only one.
                        type: string
                    required:
                    - perTarget
                    type: object
                  responseTime:
                    description: Scales on how long a route's tasks take to answer.
                    properties:
                      milliseconds:
                        description: The average time to aim for.
                        format: int32
                        minimum: 1.0
                        type: integer
                        maximum: 2147483647
                      route:
                        description: The route to time. Optional if there is only one.
                        type: string
                    required:
                    - milliseconds
                    type: object
                  scaleInCooldownSeconds:
                    description: "How long after removing tasks no more are removed. Default: 300."
                    format: int32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  scaleOutCooldownSeconds:
                    description: "How long added tasks are given to take effect. Default: 300."
                    format: int32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  schedules:
                    description: Times at which the bounds change. Those of the latest to have come are in force.
                    items:
                      properties:
                        maxReplicas:
                          description: "The most tasks from then on. Default: that of `autoscaling`."
                          format: int32
                          maximum: 5000.0
                          minimum: 0.0
                          type: integer
                        minReplicas:
                          description: "The fewest tasks from then on. Default: that of `autoscaling`."
                          format: int32
                          maximum: 5000.0
                          minimum: 0.0
                          type: integer
                        name:
                          description: The schedule's name.
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                          type: string
                        schedule:
                          description: "When it comes into force: minute, hour, day of the month, month and day of the week, as in a CronJob. One of the two days has to be `*`."
                          maxLength: 256
                          minLength: 1
                          type: string
                        timeZone:
                          description: "The schedule's time zone, such as Europe/London. Default: UTC."
                          maxLength: 64
                          minLength: 1
                          type: string
                      required:
                      - name
                      - schedule
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - maxReplicas
                - minReplicas
                type: object
                x-kubernetes-validations:
                - message: minReplicas must not exceed maxReplicas
                  rule: self.minReplicas <= self.maxReplicas
              availabilityZoneRebalancing:
                description: "Whether ECS moves tasks to even out availability zones. Default: ENABLED where ECS allows it."
                enum:
                - ENABLED
                - DISABLED
                type: string
              capacityProviderStrategy:
                description: >-
                  Spreads tasks over capacity providers such as FARGATE_SPOT, in place of
                  `launchType`.
                items:
                  properties:
                    base:
                      description: How many tasks run here before weights apply. Only one provider may have a base.
                      format: int32
                      maximum: 100000.0
                      minimum: 0.0
                      type: integer
                    capacityProvider:
                      description: FARGATE, FARGATE_SPOT, or a provider of the existing cluster.
                      type: string
                    weight:
                      description: "This provider's share of the tasks beyond `base`. Default: 1."
                      format: int32
                      maximum: 1000.0
                      minimum: 0.0
                      type: integer
                  required:
                  - capacityProvider
                  type: object
                maxItems: 20
                type: array
              containers:
                description: The containers of each task.
                items:
                  properties:
                    args:
                      description: Arguments, as in a Pod. ECS calls this command. $(VAR) is not expanded.
                      items:
                        type: string
                      type: array
                    command:
                      description: Replaces the image's entry point, as in a Pod. ECS calls this entryPoint.
                      items:
                        type: string
                      type: array
                    cpu:
                      description: CPU units reserved for this container, out of the task's.
                      format: int32
                      minimum: 0.0
                      type: integer
                      maximum: 2147483647
                    credentialSpecs:
                      description: >-
                        Active Directory credential specs, as credentialspec:ARN or
                        credentialspecdomainless:ARN.
                      items:
                        type: string
                      type: array
                    dependsOn:
                      description: Containers that must reach a state before this one starts.
                      items:
                        properties:
                          condition:
                            description: The state that it must reach.
                            enum:
                            - START
                            - COMPLETE
                            - SUCCESS
                            - HEALTHY
                            type: string
                          containerName:
                            description: The other container.
                            type: string
                        required:
                        - condition
                        - containerName
                        type: object
                      type: array
                    disableNetworking:
                      description: Turns networking off.
                      type: boolean
                    dnsSearchDomains:
                      description: DNS search domains. Not in the awsvpc network mode.
                      items:
                        type: string
                      type: array
                    dnsServers:
                      description: DNS servers. Not in the awsvpc network mode.
                      items:
                        type: string
                      type: array
                    dockerLabels:
                      additionalProperties:
                        type: string
                      description: Docker labels.
                      type: object
                    dockerSecurityOptions:
                      description: SELinux, AppArmor and similar options. Not on Fargate.
                      items:
                        type: string
                      type: array
                    env:
                      description: Environment variables. They win over `envFrom`.
                      items:
                        properties:
                          name:
                            description: The variable's name.
                            maxLength: 255
                            minLength: 1
                            type: string
                          value:
                            description: "Its value. Default: empty."
                            type: string
                          valueFrom:
                            description: Where its value comes from.
                            properties:
                              awsParameter:
                                description: A parameter in Parameter Store.
                                properties:
                                  name:
                                    description: The parameter's name or ARN.
                                    type: string
                                  restartOnChange:
                                    description: Rolls the tasks when the parameter gets a new version.
                                    type: boolean
                                required:
                                - name
                                type: object
                              awsSecret:
                                description: A secret in Secrets Manager.
                                properties:
                                  arn:
                                    description: The secret's ARN.
                                    type: string
                                  key:
                                    description: "A key of the secret's JSON. Default: the whole value."
                                    pattern: ^[^:]+$
                                    type: string
                                  name:
                                    description: The name of a secret in the environment's account and region.
                                    pattern: ^[A-Za-z0-9/_+=.@-]{1,512}$
                                    type: string
                                  restartOnChange:
                                    description: Rolls the tasks when the secret gets a new current version.
                                    type: boolean
                                  stackOutput:
                                    description: >-
                                      A value from CloudFormation that is a secret's ARN, or else a parameter's name
                                      or ARN.
                                    properties:
                                      export:
                                        description: The name of an export, in place of all the others.
                                        pattern: ^[-:A-Za-z0-9]{1,255}$
                                        type: string
                                      key:
                                        description: The key of one of the stack's outputs.
                                        pattern: ^[A-Za-z0-9]{1,255}$
                                        type: string
                                      nestedStack:
                                        description: The logical id of a stack inside `stack`, which is then read in its place.
                                        pattern: ^[A-Za-z0-9]{1,255}$
                                        type: string
                                      resource:
                                        description: >-
                                          The logical id of one of the stack's resources, in place of `key`. The value is
                                          its physical id.
                                        pattern: ^[A-Za-z0-9]{1,255}$
                                        type: string
                                      stack:
                                        description: The name of a stack in the environment's account and region.
                                        pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                                        type: string
                                    type: object
                                    x-kubernetes-validations:
                                    - message: set either export alone, or stack with one of key and resource
                                      rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                                  versionId:
                                    description: The version to read.
                                    pattern: ^[^:]+$
                                    type: string
                                  versionStage:
                                    description: "The staging label to read. Default: AWSCURRENT."
                                    pattern: ^[^:]+$
                                    type: string
                                type: object
                                x-kubernetes-validations:
                                - message: set versionStage or versionId, not both
                                  rule: "!(has(self.versionStage) && has(self.versionId))"
                                - message: set exactly one of arn, name and stackOutput
                                  rule: "(has(self.arn) ? 1 : 0) + (has(self.name) ? 1 : 0) + (has(self.stackOutput) ? 1 : 0) == 1"
                              configMapKeyRef:
                                description: A key of a ConfigMap.
                                properties:
                                  key:
                                    description: The key to read.
                                    type: string
                                  name:
                                    description: The object's name, in the service's namespace.
                                    pattern: ^[a-z0-9][-.a-z0-9]{0,252}$
                                    type: string
                                  optional:
                                    description: Leaves the variable unset if the object or the key is missing.
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              secretKeyRef:
                                description: >-
                                  A key of a Kubernetes Secret, which is copied to Secrets Manager. It needs the
                                  chart's `readSecrets`.
                                properties:
                                  key:
                                    description: The key to read.
                                    type: string
                                  name:
                                    description: The object's name, in the service's namespace.
                                    pattern: ^[a-z0-9][-.a-z0-9]{0,252}$
                                    type: string
                                  optional:
                                    description: Leaves the variable unset if the object or the key is missing.
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              stackOutput:
                                description: A value from CloudFormation. A change to it rolls the tasks.
                                properties:
                                  export:
                                    description: The name of an export, in place of all the others.
                                    pattern: ^[-:A-Za-z0-9]{1,255}$
                                    type: string
                                  key:
                                    description: The key of one of the stack's outputs.
                                    pattern: ^[A-Za-z0-9]{1,255}$
                                    type: string
                                  nestedStack:
                                    description: The logical id of a stack inside `stack`, which is then read in its place.
                                    pattern: ^[A-Za-z0-9]{1,255}$
                                    type: string
                                  resource:
                                    description: >-
                                      The logical id of one of the stack's resources, in place of `key`. The value is
                                      its physical id.
                                    pattern: ^[A-Za-z0-9]{1,255}$
                                    type: string
                                  stack:
                                    description: The name of a stack in the environment's account and region.
                                    pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                                    type: string
                                type: object
                                x-kubernetes-validations:
                                - message: set either export alone, or stack with one of key and resource
                                  rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                set exactly one of awsSecret, awsParameter, stackOutput, secretKeyRef and
                                configMapKeyRef
                              rule: "(has(self.awsSecret) ? 1 : 0) + (has(self.awsParameter) ? 1 : 0) + (has(self.stackOutput) ? 1 : 0) + (has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) == 1"
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set value or valueFrom, not both
                          rule: "!(has(self.value) && has(self.valueFrom))"
                      maxItems: 5000
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    envFrom:
                      description: ConfigMaps and Secrets whose keys become variables. Editing one rolls the tasks.
                      items:
                        properties:
                          configMapRef:
                            description: A ConfigMap.
                            properties:
                              name:
                                description: The object's name, in the service's namespace.
                                pattern: ^[a-z0-9][-.a-z0-9]{0,252}$
                                type: string
                              optional:
                                description: Carries on if the object is missing.
                                type: boolean
                            required:
                            - name
                            type: object
                          prefix:
                            description: Text to put before each variable's name.
                            type: string
                          secretRef:
                            description: >-
                              A Kubernetes Secret, which is copied to Secrets Manager. It needs the chart's
                              `readSecrets`.
                            properties:
                              name:
                                description: The object's name, in the service's namespace.
                                pattern: ^[a-z0-9][-.a-z0-9]{0,252}$
                                type: string
                              optional:
                                description: Carries on if the object is missing.
                                type: boolean
                            required:
                            - name
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: set either configMapRef or secretRef
                          rule: has(self.configMapRef) != has(self.secretRef)
                      maxItems: 50
                      type: array
                    environmentFiles:
                      description: Files of variables in S3.
                      items:
                        properties:
                          type:
                            description: "Default: s3."
                            enum:
                            - s3
                            type: string
                          value:
                            description: The ARN of an S3 object whose name ends in .env.
                            type: string
                        required:
                        - value
                        type: object
                      maxItems: 10
                      type: array
                    essential:
                      description: "Whether the task stops when this container does. Default: true."
                      type: boolean
                    extraHosts:
                      description: Lines for /etc/hosts. Not in the awsvpc network mode.
                      items:
                        properties:
                          hostname:
                            description: The name.
                            type: string
                          ipAddress:
                            description: Its address.
                            type: string
                        required:
                        - hostname
                        - ipAddress
                        type: object
                      type: array
                    firelensConfiguration:
                      description: Makes this container the task's FireLens log router.
                      properties:
                        options:
                          additionalProperties:
                            type: string
                          description: Its options, such as config-file-type and config-file-value.
                          type: object
                        type:
                          description: The log router.
                          enum:
                          - fluentbit
                          - fluentd
                          type: string
                      required:
                      - type
                      type: object
                    healthCheck:
                      description: A command that ECS runs in the container to check its health.
                      properties:
                        command:
                          description: CMD or CMD-SHELL, followed by the command.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        interval:
                          description: "Seconds between checks. Default: 30."
                          format: int32
                          maximum: 300.0
                          minimum: 5.0
                          type: integer
                        retries:
                          description: "Failures in a row that make the container unhealthy. Default: 3."
                          format: int32
                          maximum: 10.0
                          minimum: 1.0
                          type: integer
                        startPeriod:
                          description: Seconds after the start in which failures do not count.
                          format: int32
                          maximum: 300.0
                          minimum: 0.0
                          type: integer
                        timeout:
                          description: "Seconds that a check may take. Default: 5."
                          format: int32
                          maximum: 60.0
                          minimum: 2.0
                          type: integer
                      required:
                      - command
                      type: object
                    hostname:
                      description: The container's host name. Not in the awsvpc network mode.
                      type: string
                    image:
                      description: The image to run.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    interactive:
                      description: Keeps standard input open.
                      type: boolean
                    links:
                      description: >-
                        Containers reachable by name, as name or name:alias. Only in the bridge network
                        mode.
                      items:
                        type: string
                      type: array
                    linuxParameters:
                      description: Capabilities, devices and memory settings of Linux.
                      properties:
                        capabilities:
                          description: Capabilities to add to Docker's default set, or to drop from it.
                          properties:
                            add:
                              description: Capabilities to add, such as SYS_PTRACE.
                              items:
                                type: string
                              type: array
                            drop:
                              description: Capabilities to drop, or ALL.
                              items:
                                type: string
                              type: array
                          type: object
                        devices:
                          description: Host devices to expose. Not on Fargate.
                          items:
                            properties:
                              containerPath:
                                description: Its path in the container.
                                type: string
                              hostPath:
                                description: The device's path on the host.
                                type: string
                              permissions:
                                description: "Any of read, write and mknod. Default: all three."
                                items:
                                  type: string
                                type: array
                            required:
                            - hostPath
                            type: object
                          type: array
                        initProcessEnabled:
                          description: Runs an init process that forwards signals and reaps children.
                          type: boolean
                        maxSwap:
                          description: MiB of swap. Not on Fargate.
                          format: int32
                          minimum: 0.0
                          type: integer
                          maximum: 2147483647
                        sharedMemorySize:
                          description: The size of /dev/shm in MiB. Not on Fargate.
                          format: int32
                          type: integer
                          minimum: -2147483648
                          maximum: 2147483647
                        swappiness:
                          description: How readily memory is swapped. Not on Fargate.
                          format: int32
                          maximum: 100.0
                          minimum: 0.0
                          type: integer
                        tmpfs:
                          description: File systems held in memory.
                          items:
                            properties:
                              containerPath:
                                description: Where it is mounted.
                                type: string
                              mountOptions:
                                description: Mount options, such as noexec.
                                items:
                                  type: string
                                type: array
                              size:
                                description: Its size in MiB.
                                format: int32
                                minimum: 1.0
                                type: integer
                                maximum: 2147483647
                            required:
                            - containerPath
                            - size
                            type: object
                          type: array
                      type: object
                    logConfiguration:
                      description: Sends logs elsewhere than `spec.logs` does.
                      properties:
                        logDriver:
                          description: The Docker log driver.
                          enum:
                          - awslogs
                          - awsfirelens
                          - fluentd
                          - gelf
                          - journald
                          - json-file
                          - splunk
                          - syslog
                          type: string
                        options:
                          additionalProperties:
                            type: string
                          description: The driver's options.
                          type: object
                        secretOptions:
                          description: Options whose values are secret.
                          items:
                            properties:
                              name:
                                description: The option's name.
                                type: string
                              valueFrom:
                                description: The ARN of a secret, or the name or ARN of a parameter.
                                type: string
                            required:
                            - name
                            - valueFrom
                            type: object
                          type: array
                      required:
                      - logDriver
                      type: object
                    memory:
                      description: MiB beyond which the container is killed.
                      format: int32
                      minimum: 6.0
                      type: integer
                      maximum: 2147483647
                    memoryReservation:
                      description: MiB reserved for this container.
                      format: int32
                      minimum: 6.0
                      type: integer
                      maximum: 2147483647
                    name:
                      description: The container's name, unique in the task.
                      pattern: ^[A-Za-z0-9_-]{1,255}$
                      type: string
                    ports:
                      description: The ports that the container listens on.
                      items:
                        properties:
                          appProtocol:
                            description: The application protocol.
                            enum:
                            - http
                            - http2
                            - grpc
                            type: string
                          containerPort:
                            description: The port in the container.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          containerPortRange:
                            description: A range of ports in the container, such as 7000-7010. Routes cannot use it.
                            pattern: ^[0-9]{1,5}-[0-9]{1,5}$
                            type: string
                          hostPort:
                            description: "The port on the host, in the bridge network mode. Default: any free one."
                            format: int32
                            maximum: 65535.0
                            minimum: 0.0
                            type: integer
                          name:
                            description: A name that routes can refer to, unique in the task.
                            pattern: ^[a-z0-9_][a-z0-9_-]{0,63}$
                            type: string
                          protocol:
                            description: "Default: TCP."
                            enum:
                            - TCP
                            - UDP
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set either containerPort or containerPortRange
                          rule: has(self.containerPort) != has(self.containerPortRange)
                      maxItems: 100
                      type: array
                    privileged:
                      description: Gives the container root's rights on the host. Not on Fargate.
                      type: boolean
                    pseudoTerminal:
                      description: Allocates a terminal.
                      type: boolean
                    readonlyRootFilesystem:
                      description: Makes the root file system read-only.
                      type: boolean
                    repositoryCredentials:
                      description: The login for a private registry.
                      properties:
                        credentialsParameter:
                          description: The ARN of a secret in Secrets Manager with the user name and password.
                          type: string
                      required:
                      - credentialsParameter
                      type: object
                    resourceRequirements:
                      description: GPUs and other devices. Not on Fargate.
                      items:
                        properties:
                          type:
                            description: The kind of device, such as GPU.
                            type: string
                          value:
                            description: How many.
                            type: string
                        required:
                        - type
                        - value
                        type: object
                      type: array
                    restartPolicy:
                      description: Restarts the container in place when it exits.
                      properties:
                        enabled:
                          description: Whether the container is restarted.
                          type: boolean
                        ignoredExitCodes:
                          description: Exit codes after which it is not.
                          items:
                            format: int32
                            type: integer
                            minimum: -2147483648
                            maximum: 2147483647
                          maxItems: 50
                          type: array
                        restartAttemptPeriod:
                          description: "Seconds that it must have run to be restarted. Default: 300."
                          format: int32
                          maximum: 1800.0
                          minimum: 60.0
                          type: integer
                      required:
                      - enabled
                      type: object
                    startTimeout:
                      description: Seconds to wait for `dependsOn`. On Fargate, 2 to 120.
                      format: int32
                      minimum: 0.0
                      type: integer
                      maximum: 2147483647
                    stopTimeout:
                      description: Seconds between SIGTERM and SIGKILL. On Fargate, 2 to 120.
                      format: int32
                      minimum: 0.0
                      type: integer
                      maximum: 2147483647
                    systemControls:
                      description: Kernel parameters.
                      items:
                        properties:
                          namespace:
                            description: The parameter, such as net.core.somaxconn.
                            type: string
                          value:
                            description: Its value.
                            type: string
                        required:
                        - namespace
                        - value
                        type: object
                      type: array
                    ulimits:
                      description: Resource limits of the container's processes.
                      items:
                        properties:
                          hardLimit:
                            description: The most that a process may raise it to.
                            format: int32
                            type: integer
                            minimum: -2147483648
                            maximum: 2147483647
                          name:
                            description: The limit.
                            enum:
                            - core
                            - cpu
                            - data
                            - fsize
                            - locks
                            - memlock
                            - msgqueue
                            - nice
                            - nofile
                            - nproc
                            - rss
                            - rtprio
                            - rttime
                            - sigpending
                            - stack
                            type: string
                          softLimit:
                            description: The value that a process starts with.
                            format: int32
                            type: integer
                            minimum: -2147483648
                            maximum: 2147483647
                        required:
                        - hardLimit
                        - name
                        - softLimit
                        type: object
                      type: array
                    user:
                      description: The user, or user:group, to run as.
                      type: string
                    versionConsistency:
                      description: "Whether ECS pins the image's tag to a digest for each deployment. Default: enabled."
                      enum:
                      - enabled
                      - disabled
                      type: string
                    volumeMounts:
                      description: Where the task's volumes appear.
                      items:
                        properties:
                          mountPath:
                            description: Where it appears in the container.
                            type: string
                          name:
                            description: One of `spec.volumes`.
                            type: string
                          readOnly:
                            description: Refuses writes.
                            type: boolean
                        required:
                        - mountPath
                        - name
                        type: object
                      type: array
                    volumesFrom:
                      description: Mounts the volumes of other containers.
                      items:
                        properties:
                          readOnly:
                            description: Refuses writes.
                            type: boolean
                          sourceContainer:
                            description: The container whose volumes to mount.
                            type: string
                        required:
                        - sourceContainer
                        type: object
                      type: array
                    workingDir:
                      description: The directory that the command starts in.
                      type: string
                  required:
                  - image
                  - name
                  type: object
                maxItems: 10
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              cpu:
                description: "CPU for each task: ECS units from 128 up, or vCPUs (1, \"0.5\", 500m, \"1 vCPU\"). On Fargate the default is the smallest that fits."
                pattern: ^[0-9]{0,9}([^0-9]|$)
                x-kubernetes-int-or-string: true
                minimum: -2147483648
                maximum: 2147483647
              deletionPolicy:
                description: "What deleting this object does in AWS. Default: Retain when adopted, else the environment's."
                enum:
                - Delete
                - Retain
                type: string
              deployment:
                description: How a new revision replaces the old one, and what happens if it fails.
                properties:
                  after:
                    description: >-
                      Services and jobs in this namespace. A new revision waits until they are Ready
                      or Complete.
                    items:
                      properties:
                        job:
                          description: An EcsJob, which has to be Complete.
                          maxLength: 63
                          minLength: 1
                          type: string
                        service:
                          description: An EcsService, which has to have rolled out its present spec.
                          maxLength: 63
                          minLength: 1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set either service or job
                        rule: has(self.service) != has(self.job)
                    maxItems: 20
                    type: array
                  alarmNames:
                    description: CloudWatch alarms that fail a rollout when they fire.
                    items:
                      type: string
                    type: array
                  bakeTimeMinutes:
                    description: "How long the old tasks stay after all traffic has shifted. Not with Rolling. Default: 5."
                    format: int32
                    maximum: 1440.0
                    minimum: 0.0
                    type: integer
                  canary:
                    description: Settings of the Canary strategy.
                    properties:
                      percent:
                        description: "The share of traffic that shifts first. Default: 10."
                        format: double
                        maximum: 100.0
                        minimum: 0.1
                        type: number
                      waitMinutes:
                        description: "How long before the rest follows. Default: 5."
                        format: int32
                        maximum: 1440.0
                        minimum: 0.0
                        type: integer
                    type: object
                  circuitBreaker:
                    description: When failing tasks fail a rollout.
                    properties:
                      resetOnHealthyTask:
                        description: "Whether a task that becomes healthy sets the count of failures back to 0. Default: true."
                        type: boolean
                      thresholdConfiguration:
                        description: "How many tasks may fail. Default: half the desired count, but from 3 to 200."
                        properties:
                          type:
                            description: >-
                              COUNT is a number of tasks. The others are shares of the desired count, and
                              BOUNDED_PERCENT comes to between 3 and 200 tasks.
                            enum:
                            - COUNT
                            - BOUNDED_PERCENT
                            - UNBOUNDED_PERCENT
                            type: string
                          value:
                            description: The number or the percentage.
                            format: int32
                            minimum: 1.0
                            type: integer
                            maximum: 2147483647
                        required:
                        - type
                        - value
                        type: object
                    type: object
                  earlySuccessCriteria:
                    description: Lets a rollout succeed before all its tasks are healthy. Only with Rolling.
                    properties:
                      healthyPercent:
                        description: >-
                          The share of the desired count that has to be healthy. It may not be below
                          `minimumHealthyPercent`.
                        format: int32
                        maximum: 100.0
                        minimum: 0.0
                        type: integer
                      sourceServiceRevisionCleanup:
                        description: "BLOCKING stops the old tasks before the rollout succeeds, and DEFERRED afterwards. Default: BLOCKING."
                        enum:
                        - BLOCKING
                        - DEFERRED
                        type: string
                    required:
                    - healthyPercent
                    type: object
                  lifecycleHooks:
                    description: >-
                      Lambda functions that ECS calls during a rollout, and that can fail it. Not
                      with Rolling.
                    items:
                      properties:
                        hookDetails:
                          description: An object that the function is given in each call.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        hookTargetArn:
                          description: The function's ARN.
                          type: string
                        lifecycleStages:
                          description: When it is called.
                          items:
                            enum:
                            - RECONCILE_SERVICE
                            - PRE_SCALE_UP
                            - POST_SCALE_UP
                            - TEST_TRAFFIC_SHIFT
                            - POST_TEST_TRAFFIC_SHIFT
                            - PRE_PRODUCTION_TRAFFIC_SHIFT
                            - PRODUCTION_TRAFFIC_SHIFT
                            - POST_PRODUCTION_TRAFFIC_SHIFT
                            type: string
                          maxItems: 8
                          minItems: 1
                          type: array
                        roleArn:
                          description: An existing role with which ECS calls it. By default one is made.
                          type: string
                      required:
                      - hookTargetArn
                      - lifecycleStages
                      type: object
                    maxItems: 10
                    type: array
                  linear:
                    description: Settings of the Linear strategy.
                    properties:
                      stepPercent:
                        description: "The share of traffic that shifts at each step. Default: 20."
                        format: double
                        maximum: 100.0
                        minimum: 3.0
                        type: number
                      waitMinutes:
                        description: "How long between steps. Default: 3."
                        format: int32
                        maximum: 1440.0
                        minimum: 0.0
                        type: integer
                    type: object
                  maximumPercent:
                    description: "The share of the desired count that may run during a rollout. Default: 200, or 100 for DAEMON."
                    format: int32
                    minimum: 100.0
                    type: integer
                    maximum: 2147483647
                  minimumHealthyPercent:
                    description: "The share of the desired count that stays up during a rollout. Default: 100, or 0 for DAEMON."
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  onFailure:
                    description: >-
                      Rollback (the default) returns to the last good revision, or removes a failed
                      first deployment. Keep leaves everything for inspection.
                    enum:
                    - Rollback
                    - Keep
                    type: string
                  preDeploy:
                    description: >-
                      Tasks that must succeed, in order, before a new task definition is rolled out.
                      They never run on a scale or a restart, or for a revision that has served before.
                    items:
                      properties:
                        args:
                          description: Replaces the container's `args`.
                          items:
                            type: string
                          type: array
                        container:
                          description: The essential container that runs the step. Optional if there is only one.
                          type: string
                        env:
                          description: Variables to add for this step.
                          items:
                            properties:
                              name:
                                description: The variable's name.
                                type: string
                              value:
                                description: Its value.
                                type: string
                            required:
                            - name
                            - value
                            type: object
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        name:
                          description: The step's name.
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                          type: string
                        timeoutSeconds:
                          description: "How long the step may take before it is stopped and fails. Default: 600."
                          format: int32
                          minimum: 1.0
                          type: integer
                          maximum: 2147483647
                      required:
                      - name
                      type: object
                    maxItems: 10
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  progressDeadlineSeconds:
                    description: "How long a deployment may make no progress, beyond the strategy's own waits. Default: 900."
                    format: int32
                    minimum: 1.0
                    type: integer
                    maximum: 2147483647
                  promotion:
                    description: "Manual holds a rollout until `ecs-operator promote`: BlueGreen before the shift, Canary and Linear at each step. Not with Rolling. Default: Automatic."
                    enum:
                    - Automatic
                    - Manual
                    type: string
                  revisionHistoryLimit:
                    description: "How many task definitions and revisions to keep, beside those in use. Default: 10."
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  strategy:
                    description: >-
                      Rolling (the default) replaces tasks a few at a time. BlueGreen, Canary and
                      Linear start a whole new set and let ECS shift traffic to it.
                    enum:
                    - Rolling
                    - BlueGreen
                    - Canary
                    - Linear
                    type: string
                type: object
              discovery:
                description: Registers the tasks in Cloud Map, so that other services find them by name.
                properties:
                  name:
                    description: "The name in the environment's discovery namespace. Default: the object's name."
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                  port:
                    description: >-
                      The container port, by name or number, for SRV records. The bridge and host
                      network modes need one, and default to the only port.
                    x-kubernetes-int-or-string: true
                    minimum: -2147483648
                    maximum: 2147483647
                  registryArn:
                    description: An existing Cloud Map service to register in.
                    type: string
                  registryArnFrom:
                    description: Where to find the ARN of one.
                    properties:
                      stackOutput:
                        description: A value from CloudFormation.
                        properties:
                          export:
                            description: The name of an export, in place of all the others.
                            pattern: ^[-:A-Za-z0-9]{1,255}$
                            type: string
                          key:
                            description: The key of one of the stack's outputs.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          nestedStack:
                            description: The logical id of a stack inside `stack`, which is then read in its place.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          resource:
                            description: >-
                              The logical id of one of the stack's resources, in place of `key`. The value is
                              its physical id.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          stack:
                            description: The name of a stack in the environment's account and region.
                            pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set either export alone, or stack with one of key and resource
                          rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                    required:
                    - stackOutput
                    type: object
                  srvPort:
                    description: >-
                      A number for SRV records that no container has to declare, in place of `port`.
                      ECS calls it `serviceRegistries[].port`. Only in the awsvpc network mode.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: set at most one of name, registryArn and registryArnFrom
                  rule: "(has(self.name) ? 1 : 0) + (has(self.registryArn) ? 1 : 0) + (has(self.registryArnFrom) ? 1 : 0) <= 1"
                - message: set port or srvPort, not both
                  rule: "!(has(self.port) && has(self.srvPort))"
              enableECSManagedTags:
                description: "Whether ECS tags each task with its cluster and service. Default: true, or for an adopted service whatever it has."
                type: boolean
              enableExecuteCommand:
                description: >-
                  Allows `ecs-operator exec`, and gives the task role what that needs. It reaches
                  only tasks started afterwards.
                type: boolean
              environmentName:
                description: "The EcsEnvironment to run in. Immutable. Default: `default`."
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: environmentName is immutable
                  rule: self == oldSelf
                default: default
              ephemeralStorage:
                description: Scratch space for a Fargate task, beyond the 20 GiB that it always has.
                properties:
                  sizeInGiB:
                    description: The total size.
                    format: int32
                    maximum: 200.0
                    minimum: 21.0
                    type: integer
                required:
                - sizeInGiB
                type: object
              executionRole:
                description: >-
                  The role with which ECS starts tasks. By default one is made that reaches only
                  this service's images, logs and secrets.
                properties:
                  arn:
                    description: An existing role to use as it is.
                    type: string
                  arnFrom:
                    description: Where to find the ARN of one, or the name of one that has no path.
                    properties:
                      stackOutput:
                        description: A value from CloudFormation.
                        properties:
                          export:
                            description: The name of an export, in place of all the others.
                            pattern: ^[-:A-Za-z0-9]{1,255}$
                            type: string
                          key:
                            description: The key of one of the stack's outputs.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          nestedStack:
                            description: The logical id of a stack inside `stack`, which is then read in its place.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          resource:
                            description: >-
                              The logical id of one of the stack's resources, in place of `key`. The value is
                              its physical id.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          stack:
                            description: The name of a stack in the environment's account and region.
                            pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set either export alone, or stack with one of key and resource
                          rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                    required:
                    - stackOutput
                    type: object
                  create:
                    description: "False runs the tasks without this role. Default: true."
                    type: boolean
                  policyArns:
                    description: Managed policies to attach.
                    items:
                      type: string
                    maxItems: 20
                    type: array
                  statements:
                    description: Statements for the role's inline policy.
                    items:
                      properties:
                        actions:
                          description: IAM actions, such as s3:GetObject.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        conditions:
                          description: The statement's Condition block, as IAM writes it.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        effect:
                          description: "Default: Allow."
                          enum:
                          - Allow
                          - Deny
                          type: string
                        resources:
                          description: ARNs, or "*".
                          items:
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - actions
                      - resources
                      type: object
                    type: array
                type: object
                x-kubernetes-validations:
                - message: "arn names an existing role, which the operator does not change: set nothing beside it"
                  rule: "!has(self.arn) || !(has(self.policyArns) || has(self.statements) || has(self.create))"
                - message: "arnFrom names an existing role, which the operator does not change: set nothing beside it"
                  rule: "!has(self.arnFrom) || !(has(self.arn) || has(self.policyArns) || has(self.statements) || has(self.create))"
              healthCheckGracePeriodSeconds:
                description: "How long ECS ignores failing health checks after a task starts. Default: 60 with routes, 300 with one on a Network load balancer, else 0."
                format: int32
                minimum: 0.0
                type: integer
                maximum: 2147483647
              ipcMode:
                description: The IPC namespace that containers share. Not on Fargate.
                enum:
                - host
                - task
                - none
                type: string
              launchType:
                description: "Where tasks run. All but FARGATE need an existing cluster, and MANAGED_INSTANCES also a `capacityProviderStrategy` that names its providers. Default: FARGATE."
                enum:
                - FARGATE
                - EC2
                - EXTERNAL
                - MANAGED_INSTANCES
                type: string
              logs:
                description: CloudWatch logging, for containers without a `logConfiguration` of their own.
                properties:
                  datetimeFormat:
                    description: A strftime pattern that matches the first line of each message.
                    type: string
                  enabled:
                    description: "False sends no logs to CloudWatch and makes no log group. Default: true."
                    type: boolean
                  groupName:
                    description: An existing log group to write to.
                    pattern: ^[A-Za-z0-9._/#-]{1,512}$
                    type: string
                  maxBufferSize:
                    description: The buffer of the non-blocking mode, such as 25m.
                    type: string
                  mode:
                    description: "Whether a container waits when CloudWatch is slow. Default: the account's setting."
                    enum:
                    - blocking
                    - non-blocking
                    type: string
                  multilinePattern:
                    description: A regular expression that matches the first line of each message.
                    type: string
                  retainOnDelete:
                    description: "What becomes of the log group once the service is deleted or no longer writes to it. True keeps it for good, and false deletes it at once. Default: it stays until its logs have expired."
                    type: boolean
                  retentionDays:
                    description: "How long logs are kept: one of the periods that CloudWatch offers. Default: 30, or any longer time that the group already has."
                    format: int32
                    type: integer
                    minimum: -2147483648
                    maximum: 2147483647
                  streamPrefix:
                    description: "The start of each log stream's name. Default: ecs."
                    pattern: ^[^:*]{1,200}$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: groupName names an existing group, whose retention the operator does not change
                  rule: "!(has(self.groupName) && has(self.retentionDays))"
                - message: set multilinePattern or datetimeFormat, not both
                  rule: "!(has(self.multilinePattern) && has(self.datetimeFormat))"
              memory:
                description: "Memory for each task: MiB, or 2Gi, 512Mi, \"2 GB\". On Fargate the default is the smallest that fits."
                pattern: ^[0-9]{0,9}([^0-9]|$)
                x-kubernetes-int-or-string: true
                minimum: -2147483648
                maximum: 2147483647
              movedFrom:
                description: >-
                  The service that this one replaces, to rename it or move it to another
                  namespace. It takes over the hosts, paths and discovery name of that one, which has to
                  agree with `movedTo`.
                properties:
                  name:
                    description: The EcsService's name.
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespace:
                    description: "Its namespace. Default: this service's."
                    type: string
                required:
                - name
                type: object
              movedTo:
                description: >-
                  The service that replaces this one. Once that serves, this one's resources are
                  removed, apart from its logs.
                properties:
                  name:
                    description: The EcsService's name.
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespace:
                    description: "Its namespace. Default: this service's."
                    type: string
                required:
                - name
                type: object
              network:
                description: Subnets and firewall of the tasks, in the awsvpc network mode.
                properties:
                  allowFrom:
                    description: Who may reach the tasks, beside the load balancers of their routes.
                    items:
                      properties:
                        cidr:
                          description: An IPv4 or IPv6 range.
                          type: string
                        ports:
                          description: "The ports to open. Default: every container port."
                          items:
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            type: integer
                          type: array
                        securityGroupId:
                          description: The members of a security group.
                          type: string
                        service:
                          description: The tasks of another EcsService in the same environment.
                          properties:
                            name:
                              description: The EcsService's name.
                              maxLength: 63
                              minLength: 1
                              type: string
                            namespace:
                              description: "Its namespace. Default: this service's."
                              type: string
                          required:
                          - name
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of service, cidr and securityGroupId
                        rule: "(has(self.service) ? 1 : 0) + (has(self.cidr) ? 1 : 0) + (has(self.securityGroupId) ? 1 : 0) == 1"
                    maxItems: 60
                    type: array
                  assignPublicIp:
                    description: "Gives each Fargate task a public address. Default: the environment's setting."
                    type: boolean
                  createSecurityGroup:
                    description: "False leaves the firewall to `securityGroupIds` and `securityGroups` alone. Default: true."
                    type: boolean
                  securityGroupIds:
                    description: Groups beside the service's own, such as one that a database admits.
                    items:
                      type: string
                    maxItems: 5
                    type: array
                  securityGroups:
                    description: More such groups, by name, by tags or from CloudFormation.
                    items:
                      properties:
                        name:
                          description: The name of a group in the environment's VPC.
                          maxLength: 255
                          minLength: 1
                          type: string
                        stackOutput:
                          description: A value from CloudFormation that is a group's id.
                          properties:
                            export:
                              description: The name of an export, in place of all the others.
                              pattern: ^[-:A-Za-z0-9]{1,255}$
                              type: string
                            key:
                              description: The key of one of the stack's outputs.
                              pattern: ^[A-Za-z0-9]{1,255}$
                              type: string
                            nestedStack:
                              description: The logical id of a stack inside `stack`, which is then read in its place.
                              pattern: ^[A-Za-z0-9]{1,255}$
                              type: string
                            resource:
                              description: >-
                                The logical id of one of the stack's resources, in place of `key`. The value is
                                its physical id.
                              pattern: ^[A-Za-z0-9]{1,255}$
                              type: string
                            stack:
                              description: The name of a stack in the environment's account and region.
                              pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: set either export alone, or stack with one of key and resource
                            rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                        tags:
                          additionalProperties:
                            type: string
                          description: Tags that exactly one group in the environment's VPC has.
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of name, tags and stackOutput
                        rule: "(has(self.name) ? 1 : 0) + (has(self.tags) ? 1 : 0) + (has(self.stackOutput) ? 1 : 0) == 1"
                    maxItems: 5
                    type: array
                  subnets:
                    description: "Where tasks run. Default: the environment's subnets."
                    properties:
                      ids:
                        description: Subnet ids.
                        items:
                          type: string
                        maxItems: 16
                        minItems: 1
                        type: array
                      tags:
                        additionalProperties:
                          type: string
                        description: Selects the VPC's subnets that carry all of these tags.
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: set either ids or tags
                      rule: has(self.ids) != has(self.tags)
                  subnetsFrom:
                    description: Where to find the subnets' ids, separated by commas.
                    properties:
                      stackOutput:
                        description: A value from CloudFormation.
                        properties:
                          export:
                            description: The name of an export, in place of all the others.
                            pattern: ^[-:A-Za-z0-9]{1,255}$
                            type: string
                          key:
                            description: The key of one of the stack's outputs.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          nestedStack:
                            description: The logical id of a stack inside `stack`, which is then read in its place.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          resource:
                            description: >-
                              The logical id of one of the stack's resources, in place of `key`. The value is
                              its physical id.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          stack:
                            description: The name of a stack in the environment's account and region.
                            pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set either export alone, or stack with one of key and resource
                          rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                    required:
                    - stackOutput
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set subnets or subnetsFrom, not both
                  rule: "!(has(self.subnets) && has(self.subnetsFrom))"
              networkMode:
                description: "The tasks' Docker network mode. `default` leaves it to the instance: NAT on Windows, and bridge on Linux. Default: awsvpc, or bridge with the EXTERNAL launch type."
                enum:
                - awsvpc
                - bridge
                - host
                - none
                - default
                type: string
              pidMode:
                description: The process namespace that containers share.
                enum:
                - host
                - task
                type: string
              placementConstraints:
                description: Which container instances may run a task. Not on Fargate.
                items:
                  properties:
                    expression:
                      description: An expression in ECS's cluster query language.
                      type: string
                    type:
                      description: distinctInstance keeps tasks apart; memberOf takes an expression.
                      enum:
                      - distinctInstance
                      - memberOf
                      type: string
                  required:
                  - type
                  type: object
                maxItems: 10
                type: array
              placementStrategy:
                description: How tasks are spread over container instances. Not on Fargate.
                items:
                  properties:
                    field:
                      description: What to spread over (instanceId, attribute:…) or to pack by (cpu, memory).
                      type: string
                    type:
                      description: How instances are chosen.
                      enum:
                      - random
                      - spread
                      - binpack
                      type: string
                  required:
                  - type
                  type: object
                maxItems: 5
                type: array
              platformVersion:
                description: "The Fargate platform version. Default: LATEST."
                type: string
              propagateTags:
                description: "Where tasks get their tags from. Default: SERVICE."
                enum:
                - SERVICE
                - TASK_DEFINITION
                - NONE
                type: string
              proxyConfiguration:
                description: >-
                  Redirects the task's traffic through one of its containers. Only in the awsvpc
                  network mode.
                properties:
                  containerName:
                    description: The container that is the proxy.
                    type: string
                  properties:
                    description: "Which traffic is redirected: AppPorts, ProxyIngressPort, ProxyEgressPort, IgnoredUID or IgnoredGID, EgressIgnoredPorts and EgressIgnoredIPs."
                    items:
                      properties:
                        name:
                          description: The property's name.
                          type: string
                        value:
                          description: Its value. Commas separate the items of a list.
                          type: string
                      required:
                      - name
                      - value
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  type:
                    description: "Default: APPMESH, the only type."
                    enum:
                    - APPMESH
                    type: string
                required:
                - containerName
                type: object
              replicas:
                description: "How many tasks to run. If omitted: 1 at creation, and then the live count stays. Ignored while `autoscaling` is set."
                format: int32
                maximum: 5000.0
                minimum: 0.0
                type: integer
              routes:
                description: How requests reach the service. Without routes there is no load balancer.
                items:
                  description: >-
                    An exact host wins over a wildcard, which wins over no host; then the longest
                    path wins, and then the `match` with the most conditions.
                  properties:
                    algorithm:
                      description: "How a task is chosen for a request. Default: round_robin."
                      enum:
                      - round_robin
                      - least_outstanding_requests
                      - weighted_random
                      type: string
                    auth:
                      description: A login that every request has to pass. It needs TLS and the Rolling strategy.
                      properties:
                        cognito:
                          description: Users log in with an Amazon Cognito user pool.
                          properties:
                            onUnauthenticatedRequest:
                              description: "What a request without a session gets: the login page, or 401. Default: authenticate."
                              enum:
                              - authenticate
                              - deny
                              type: string
                            scope:
                              description: "The scopes to ask for, between spaces. Default: openid."
                              type: string
                            sessionTimeoutSeconds:
                              description: "How long a login lasts. Default: 604800."
                              format: int32
                              maximum: 604800.0
                              minimum: 1.0
                              type: integer
                            userPoolArn:
                              description: The user pool.
                              type: string
                            userPoolClientId:
                              description: One of its app clients, which has to have a secret.
                              minLength: 1
                              type: string
                            userPoolDomain:
                              description: Its domain prefix, or its custom domain.
                              minLength: 1
                              type: string
                          required:
                          - userPoolArn
                          - userPoolClientId
                          - userPoolDomain
                          type: object
                        jwt:
                          description: Each request carries a signed bearer token.
                          properties:
                            additionalClaims:
                              description: Further claims that a token has to have, such as `aud`.
                              items:
                                properties:
                                  format:
                                    description: "How a token writes it. Default: single-string."
                                    enum:
                                    - single-string
                                    - string-array
                                    - space-separated-values
                                    type: string
                                  name:
                                    description: The claim's name.
                                    minLength: 1
                                    type: string
                                  values:
                                    description: The values that are accepted.
                                    items:
                                      type: string
                                    maxItems: 10
                                    minItems: 1
                                    type: array
                                required:
                                - name
                                - values
                                type: object
                              maxItems: 10
                              type: array
                            issuer:
                              description: The `iss` that a token has to have.
                              maxLength: 256
                              minLength: 1
                              type: string
                            jwksEndpoint:
                              description: The URL of the keys that sign tokens.
                              maxLength: 256
                              type: string
                          required:
                          - issuer
                          - jwksEndpoint
                          type: object
                        oidc:
                          description: Users log in with an OpenID Connect provider.
                          properties:
                            authorizationEndpoint:
                              description: Where users are sent to log in.
                              type: string
                            clientId:
                              description: The client's id at the provider.
                              minLength: 1
                              type: string
                            clientSecret:
                              description: The client's secret. A new value reaches the load balancer without a rollout.
                              properties:
                                secretKeyRef:
                                  description: A key of a Kubernetes Secret. It needs the chart's `readSecrets`.
                                  properties:
                                    key:
                                      description: The key to read.
                                      type: string
                                    name:
                                      description: The Secret's name, in the service's namespace.
                                      pattern: ^[a-z0-9][-.a-z0-9]{0,252}$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            issuer:
                              description: >-
                                The provider's URL. It lists the three endpoints under
                                /.well-known/openid-configuration.
                              type: string
                            onUnauthenticatedRequest:
                              description: "What a request without a session gets: the login page, or 401. Default: authenticate."
                              enum:
                              - authenticate
                              - deny
                              type: string
                            scope:
                              description: "The scopes to ask for, between spaces. Default: openid."
                              type: string
                            sessionTimeoutSeconds:
                              description: "How long a login lasts. Default: 604800."
                              format: int32
                              maximum: 604800.0
                              minimum: 1.0
                              type: integer
                            tokenEndpoint:
                              description: Where the load balancer gets their tokens.
                              type: string
                            userInfoEndpoint:
                              description: Where it gets their claims.
                              type: string
                          required:
                          - authorizationEndpoint
                          - clientId
                          - clientSecret
                          - issuer
                          - tokenEndpoint
                          - userInfoEndpoint
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of oidc, cognito and jwt
                        rule: "(has(self.oidc) ? 1 : 0) + (has(self.cognito) ? 1 : 0) + (has(self.jwt) ? 1 : 0) == 1"
                    certificateArns:
                      description: ACM certificates, beside the load balancer's own.
                      items:
                        type: string
                      maxItems: 25
                      type: array
                    deregistrationDelaySeconds:
                      description: "How long a stopping task may finish its requests. Default: 30, or 120 on a Network load balancer."
                      format: int32
                      maximum: 3600.0
                      minimum: 0.0
                      type: integer
                    dns:
                      description: "False makes no DNS record for the hosts, for a staged cut-over. Default: true."
                      type: boolean
                    healthCheck:
                      description: How the load balancer checks a task.
                      properties:
                        healthyThreshold:
                          description: "Successes in a row that make a task healthy. Default: 2."
                          format: int32
                          maximum: 10.0
                          minimum: 2.0
                          type: integer
                        intervalSeconds:
                          description: "Seconds between checks. Default: 10."
                          format: int32
                          maximum: 300.0
                          minimum: 5.0
                          type: integer
                        path:
                          description: "The path to request. Default: /, or /AWS.ALB/healthcheck for GRPC."
                          maxLength: 1024
                          minLength: 1
                          pattern: ^/
                          type: string
                        port:
                          description: "A container port's name, or a number. In the bridge network mode, a port other than the route's own needs a `hostPort`. Default: the route's port, or for UDP the only TCP port."
                          x-kubernetes-int-or-string: true
                          minimum: -2147483648
                          maximum: 2147483647
                        protocol:
                          description: "HTTP, HTTPS, or on a Network load balancer TCP. Default: the route's protocol, or on a Network load balancer TCP unless there is a `path`."
                          enum:
                          - HTTP
                          - HTTPS
                          - TCP
                          - UDP
                          - TLS
                          type: string
                        successCodes:
                          description: "Status codes that count as healthy, such as 200,204. Default: 200-399, or 12 for GRPC."
                          pattern: ^[0-9]{1,3}([-,][0-9]{1,3})*$
                          type: string
                        timeoutSeconds:
                          description: "Seconds that a check may take, less than the interval. Default: 5, or less to fit."
                          format: int32
                          maximum: 120.0
                          minimum: 2.0
                          type: integer
                        unhealthyThreshold:
                          description: "Failures in a row that make a task unhealthy. Default: 3."
                          format: int32
                          maximum: 10.0
                          minimum: 2.0
                          type: integer
                      type: object
                    hosts:
                      description: Host names, exact or starting with `*.`. Without any, every host matches.
                      items:
                        type: string
                      maxItems: 30
                      type: array
                    listenerPort:
                      description: "The load balancer's port. TCP and UDP need one. Default: 443 with TLS, else 80."
                      format: int32
                      maximum: 65535.0
                      minimum: 1.0
                      type: integer
                    loadBalancer:
                      description: "One of the environment's load balancers. Default: public."
                      type: string
                    match:
                      description: What else a request has to have.
                      properties:
                        headers:
                          description: Headers, each of which has to have one of its values.
                          items:
                            properties:
                              name:
                                description: The name, in any case.
                                maxLength: 128
                                minLength: 1
                                type: string
                              values:
                                description: The values, in any case. `*` stands for any text, and `?` for any character.
                                items:
                                  maxLength: 128
                                  minLength: 1
                                  type: string
                                maxItems: 3
                                minItems: 1
                                type: array
                            required:
                            - name
                            - values
                            type: object
                          maxItems: 5
                          type: array
                        methods:
                          description: HTTP methods, such as GET.
                          items:
                            pattern: ^[A-Z_-]{1,40}$
                            type: string
                          maxItems: 3
                          type: array
                        query:
                          description: Query parameters, each of which has to have one of its values.
                          items:
                            properties:
                              name:
                                description: The name, in any case.
                                maxLength: 128
                                minLength: 1
                                type: string
                              values:
                                description: The values, in any case. `*` stands for any text, and `?` for any character.
                                items:
                                  maxLength: 128
                                  minLength: 1
                                  type: string
                                maxItems: 3
                                minItems: 1
                                type: array
                            required:
                            - name
                            - values
                            type: object
                          maxItems: 5
                          type: array
                        sourceCidrs:
                          description: The ranges that a client may connect from. X-Forwarded-For is not looked at.
                          items:
                            type: string
                          maxItems: 3
                          type: array
                      type: object
                    name:
                      description: "The route's name, needed when there are several. Default: http."
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                      default: http
                    paths:
                      description: "Path prefixes, by whole segments: /api matches /api and /api/x but not /apix. Default: /."
                      items:
                        type: string
                      maxItems: 30
                      type: array
                    port:
                      description: A container port's name or number. Optional if there is only one.
                      x-kubernetes-int-or-string: true
                      minimum: -2147483648
                      maximum: 2147483647
                    preview:
                      description: >-
                        Further hosts, which reach the new tasks before any traffic shifts to them, and
                        otherwise the tasks that serve. Not with the Rolling strategy.
                      properties:
                        hosts:
                          description: Host names. They have the route's path, certificates and DNS setting.
                          items:
                            type: string
                          maxItems: 3
                          minItems: 1
                          type: array
                      required:
                      - hosts
                      type: object
                    protocol:
                      description: "HTTP and HTTPS are spoken towards the task. TCP, UDP and TLS need a Network load balancer, which ends TLS and speaks TCP to the task. Default: HTTP."
                      enum:
                      - HTTP
                      - HTTPS
                      - TCP
                      - UDP
                      - TLS
                      type: string
                    protocolVersion:
                      description: "The HTTP version towards the task. HTTP2 and GRPC need TLS. Default: HTTP1."
                      enum:
                      - HTTP1
                      - HTTP2
                      - GRPC
                      type: string
                    redirect:
                      description: Answers with a redirect, in place of the tasks.
                      properties:
                        host:
                          description: "Default: the request's."
                          maxLength: 128
                          minLength: 1
                          type: string
                        path:
                          description: A whole path. In it, /#{path} stands for the request's, which is the default.
                          pattern: ^/[!-~]{0,127}$
                          type: string
                        port:
                          description: "Default: the usual port of `protocol`, or without that the request's."
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        protocol:
                          description: "Default: the request's."
                          enum:
                          - HTTP
                          - HTTPS
                          type: string
                        query:
                          description: "A query without its question mark. In it, #{query} stands for the request's, which is the default."
                          pattern: ^[!-~]{0,128}$
                          type: string
                        statusCode:
                          description: "301 or 302. Default: 301."
                          format: int32
                          maximum: 302.0
                          minimum: 301.0
                          type: integer
                      type: object
                    respond:
                      description: Gives a fixed answer, in place of the tasks.
                      properties:
                        body:
                          description: "Default: none."
                          maxLength: 1024
                          type: string
                        contentType:
                          description: "Default: text/plain."
                          enum:
                          - text/plain
                          - text/css
                          - text/html
                          - application/javascript
                          - application/json
                          type: string
                        statusCode:
                          description: A status of 2xx, 4xx or 5xx.
                          format: int32
                          maximum: 599.0
                          minimum: 200.0
                          type: integer
                      required:
                      - statusCode
                      type: object
                    slowStartSeconds:
                      description: >-
                        How long a new task takes to get its full share of the requests. Only with
                        round_robin.
                      format: int32
                      maximum: 900.0
                      minimum: 30.0
                      type: integer
                    stickiness:
                      description: Sends each client to the same task. Only with the Rolling strategy.
                      properties:
                        durationSeconds:
                          description: "How long the load balancer's cookie lasts. TCP and UDP go by the client's address, and have no duration. Default: 86400."
                          format: int32
                          maximum: 604800.0
                          minimum: 1.0
                          type: integer
                      type: object
                    stripPrefix:
                      description: "Removes the path prefix from a request before a task gets it. Default: false."
                      type: boolean
                    targetGroupArn:
                      description: >-
                        Someone else's target group. Only the tasks are attached to it, so only `name`
                        and `port` may be set beside it.
                      type: string
                    tls:
                      description: "Redirect sends this route's HTTP requests to HTTPS, Only serves just HTTPS, Disabled just HTTP. Default: Redirect if the route or its load balancer has a certificate, or one is issued for a host."
                      enum:
                      - Redirect
                      - Only
                      - Disabled
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set redirect or respond, not both
                    rule: "!(has(self.redirect) && has(self.respond))"
                maxItems: 20
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              runtimePlatform:
                description: The processor and operating system that the images are built for.
                properties:
                  cpuArchitecture:
                    description: "Default: X86_64."
                    enum:
                    - X86_64
                    - ARM64
                    type: string
                  operatingSystemFamily:
                    description: LINUX (the default), or a Windows family such as WINDOWS_SERVER_2022_CORE.
                    pattern: ^(LINUX|WINDOWS_SERVER_[0-9A-Z_]+)$
                    type: string
                type: object
              schedulingStrategy:
                description: >-
                  REPLICA (the default), or DAEMON for one task on each container instance.
                  Immutable.
                enum:
                - REPLICA
                - DAEMON
                type: string
              serviceConnect:
                description: >-
                  Lets the tasks call other services by short names, and be called by one.
                  `network.allowFrom` says who may.
                properties:
                  logConfiguration:
                    description: "Where the proxy logs to. Default: the service's log group, or nowhere for an adopted service."
                    properties:
                      logDriver:
                        description: The Docker log driver.
                        enum:
                        - awslogs
                        - awsfirelens
                        - fluentd
                        - gelf
                        - journald
                        - json-file
                        - splunk
                        - syslog
                        type: string
                      options:
                        additionalProperties:
                          type: string
                        description: The driver's options.
                        type: object
                      secretOptions:
                        description: Options whose values are secret.
                        items:
                          properties:
                            name:
                              description: The option's name.
                              type: string
                            valueFrom:
                              description: The ARN of a secret, or the name or ARN of a parameter.
                              type: string
                          required:
                          - name
                          - valueFrom
                          type: object
                        type: array
                    required:
                    - logDriver
                    type: object
                  namespace:
                    description: "An existing Cloud Map namespace, by ARN or name. Default: the environment's."
                    maxLength: 1024
                    minLength: 1
                    type: string
                  services:
                    description: >-
                      The ports that others can call by name. Without any, the service is only a
                      client.
                    items:
                      properties:
                        clientPort:
                          description: "The port that clients call. Default: the container port."
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        discoveryName:
                          description: "The name in Cloud Map. Default: one that no other service can have."
                          pattern: ^[a-z0-9_][a-z0-9_-]{0,63}$
                          type: string
                        dnsName:
                          description: "The name that clients call. Default: the object's name, or with `discoveryName` the one that ECS makes of that."
                          pattern: ^[a-z0-9_][a-z0-9_.-]{0,126}$
                          type: string
                        idleTimeoutSeconds:
                          description: "How long a connection may be idle. 0 is for ever. Default: 300 with an `appProtocol`, else 3600."
                          format: int32
                          minimum: 0.0
                          type: integer
                          maximum: 2147483647
                        ingressPortOverride:
                          description: "The port on which the proxy takes its clients' traffic. Default: the container port, or a port of its own where a route has that, so that requests from the load balancer do not pass through the proxy."
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          type: integer
                        perRequestTimeoutSeconds:
                          description: "How long the proxy waits for a response. 0 is for ever. The port needs an `appProtocol`. Default: 15."
                          format: int32
                          minimum: 0.0
                          type: integer
                          maximum: 2147483647
                        port:
                          description: >-
                            A container port that has a name, by that name or by its number. Optional if
                            there is only one.
                          x-kubernetes-int-or-string: true
                          minimum: -2147483648
                          maximum: 2147483647
                      type: object
                    maxItems: 20
                    type: array
                type: object
              suspend:
                description: >-
                  Stops all AWS writes for this service, deletion included. Status is still
                  reported.
                type: boolean
              tags:
                additionalProperties:
                  type: string
                description: >-
                  Tags for the AWS resources that the service owns, over the environment's. Roles
                  get only the environment's, since policies may grant access by a role's tags.
                type: object
              taskPlacementConstraints:
                description: >-
                  Constraints that are part of the task definition, so that a change replaces the
                  tasks. Not on Fargate.
                items:
                  properties:
                    expression:
                      description: An expression in ECS's cluster query language.
                      maxLength: 2000
                      minLength: 1
                      type: string
                    type:
                      description: "Default: memberOf, the only type."
                      enum:
                      - memberOf
                      type: string
                  required:
                  - expression
                  type: object
                maxItems: 10
                type: array
              taskRole:
                description: "The role that the containers run as. Default: none."
                properties:
                  arn:
                    description: An existing role to use as it is.
                    type: string
                  arnFrom:
                    description: Where to find the ARN of one, or the name of one that has no path.
                    properties:
                      stackOutput:
                        description: A value from CloudFormation.
                        properties:
                          export:
                            description: The name of an export, in place of all the others.
                            pattern: ^[-:A-Za-z0-9]{1,255}$
                            type: string
                          key:
                            description: The key of one of the stack's outputs.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          nestedStack:
                            description: The logical id of a stack inside `stack`, which is then read in its place.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          resource:
                            description: >-
                              The logical id of one of the stack's resources, in place of `key`. The value is
                              its physical id.
                            pattern: ^[A-Za-z0-9]{1,255}$
                            type: string
                          stack:
                            description: The name of a stack in the environment's account and region.
                            pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set either export alone, or stack with one of key and resource
                          rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                    required:
                    - stackOutput
                    type: object
                  create:
                    description: "False runs the tasks without this role. Default: true."
                    type: boolean
                  policyArns:
                    description: Managed policies to attach.
                    items:
                      type: string
                    maxItems: 20
                    type: array
                  statements:
                    description: Statements for the role's inline policy.
                    items:
                      properties:
                        actions:
                          description: IAM actions, such as s3:GetObject.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        conditions:
                          description: The statement's Condition block, as IAM writes it.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        effect:
                          description: "Default: Allow."
                          enum:
                          - Allow
                          - Deny
                          type: string
                        resources:
                          description: ARNs, or "*".
                          items:
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - actions
                      - resources
                      type: object
                    type: array
                type: object
                x-kubernetes-validations:
                - message: "arn names an existing role, which the operator does not change: set nothing beside it"
                  rule: "!has(self.arn) || !(has(self.policyArns) || has(self.statements) || has(self.create))"
                - message: "arnFrom names an existing role, which the operator does not change: set nothing beside it"
                  rule: "!has(self.arnFrom) || !(has(self.arn) || has(self.policyArns) || has(self.statements) || has(self.create))"
              volumes:
                description: Volumes that containers can mount.
                items:
                  description: A volume. With only a name, it is scratch space that lasts as long as the task.
                  properties:
                    configMap:
                      description: A ConfigMap's keys as read-only files. Editing it rolls the tasks.
                      properties:
                        defaultMode:
                          description: "The files' permissions, such as 0440 in YAML or 288 in JSON. They belong to root. Default: 0644."
                          format: int32
                          maximum: 511.0
                          minimum: 0.0
                          type: integer
                        items:
                          description: "The keys that become files. Default: every key, under its own name."
                          items:
                            properties:
                              key:
                                description: The key to read.
                                maxLength: 253
                                minLength: 1
                                type: string
                              mode:
                                description: "Its permissions. Default: `defaultMode`."
                                format: int32
                                maximum: 511.0
                                minimum: 0.0
                                type: integer
                              path:
                                description: The file's path inside the volume.
                                maxLength: 255
                                minLength: 1
                                type: string
                            required:
                            - key
                            - path
                            type: object
                          maxItems: 100
                          type: array
                        name:
                          description: The ConfigMap's name, in the service's namespace.
                          pattern: ^[a-z0-9][-.a-z0-9]{0,252}$
                          type: string
                        optional:
                          description: Leaves files out if the object or their key is missing.
                          type: boolean
                      required:
                      - name
                      type: object
                    dockerVolumeConfiguration:
                      description: A Docker volume. Not on Fargate.
                      properties:
                        autoprovision:
                          description: Creates a shared volume that does not exist.
                          type: boolean
                        driver:
                          description: The volume driver.
                          type: string
                        driverOpts:
                          additionalProperties:
                            type: string
                          description: The driver's options.
                          type: object
                        labels:
                          additionalProperties:
                            type: string
                          description: Docker labels.
                          type: object
                        scope:
                          description: Whether the volume lasts for a task or is shared on the host.
                          enum:
                          - task
                          - shared
                          type: string
                      type: object
                    efsVolumeConfiguration:
                      description: An EFS file system.
                      properties:
                        authorizationConfig:
                          description: How the task is authorised.
                          properties:
                            accessPointId:
                              description: The access point to mount through.
                              type: string
                            accessPointIdFrom:
                              description: Where to find its id.
                              properties:
                                stackOutput:
                                  description: A value from CloudFormation.
                                  properties:
                                    export:
                                      description: The name of an export, in place of all the others.
                                      pattern: ^[-:A-Za-z0-9]{1,255}$
                                      type: string
                                    key:
                                      description: The key of one of the stack's outputs.
                                      pattern: ^[A-Za-z0-9]{1,255}$
                                      type: string
                                    nestedStack:
                                      description: The logical id of a stack inside `stack`, which is then read in its place.
                                      pattern: ^[A-Za-z0-9]{1,255}$
                                      type: string
                                    resource:
                                      description: >-
                                        The logical id of one of the stack's resources, in place of `key`. The value is
                                        its physical id.
                                      pattern: ^[A-Za-z0-9]{1,255}$
                                      type: string
                                    stack:
                                      description: The name of a stack in the environment's account and region.
                                      pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                                      type: string
                                  type: object
                                  x-kubernetes-validations:
                                  - message: set either export alone, or stack with one of key and resource
                                    rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                              required:
                              - stackOutput
                              type: object
                            iam:
                              description: Whether the task role is presented to EFS.
                              enum:
                              - ENABLED
                              - DISABLED
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: set accessPointId or accessPointIdFrom, not both
                            rule: "!(has(self.accessPointId) && has(self.accessPointIdFrom))"
                        fileSystemId:
                          description: The file system's id.
                          type: string
                        fileSystemIdFrom:
                          description: Where to find that id.
                          properties:
                            stackOutput:
                              description: A value from CloudFormation.
                              properties:
                                export:
                                  description: The name of an export, in place of all the others.
                                  pattern: ^[-:A-Za-z0-9]{1,255}$
                                  type: string
                                key:
                                  description: The key of one of the stack's outputs.
                                  pattern: ^[A-Za-z0-9]{1,255}$
                                  type: string
                                nestedStack:
                                  description: The logical id of a stack inside `stack`, which is then read in its place.
                                  pattern: ^[A-Za-z0-9]{1,255}$
                                  type: string
                                resource:
                                  description: >-
                                    The logical id of one of the stack's resources, in place of `key`. The value is
                                    its physical id.
                                  pattern: ^[A-Za-z0-9]{1,255}$
                                  type: string
                                stack:
                                  description: The name of a stack in the environment's account and region.
                                  pattern: ^[A-Za-z][-A-Za-z0-9]{0,127}$
                                  type: string
                              type: object
                              x-kubernetes-validations:
                              - message: set either export alone, or stack with one of key and resource
                                rule: "has(self.export) ? !(has(self.stack) || has(self.nestedStack) || has(self.key) || has(self.resource)) : has(self.stack) && has(self.key) != has(self.resource)"
                          required:
                          - stackOutput
                          type: object
                        rootDirectory:
                          description: "The directory to mount. Default: /."
                          type: string
                        transitEncryption:
                          description: Whether traffic is encrypted. An access point and IAM both need ENABLED.
                          enum:
                          - ENABLED
                          - DISABLED
                          type: string
                        transitEncryptionPort:
                          description: The port of the encrypted tunnel.
                          format: int32
                          maximum: 65535.0
                          minimum: 0.0
                          type: integer
                      type: object
                      x-kubernetes-validations:
                      - message: set either fileSystemId or fileSystemIdFrom
                        rule: has(self.fileSystemId) != has(self.fileSystemIdFrom)
                    fsxWindowsFileServerVolumeConfiguration:
                      description: An FSx for Windows File Server file system. Only on Windows instances.
                      properties:
                        authorizationConfig:
                          description: The account that mounts it.
                          properties:
                            credentialsParameter:
                              description: The ARN of the secret or parameter that holds the user name and password.
                              type: string
                            domain:
                              description: The Active Directory domain.
                              pattern: ^[A-Za-z0-9._-]{1,255}$
                              type: string
                          required:
                          - credentialsParameter
                          - domain
                          type: object
                        fileSystemId:
                          description: The file system's id.
                          type: string
                        rootDirectory:
                          description: The share or directory to mount.
                          minLength: 1
                          type: string
                      required:
                      - authorizationConfig
                      - fileSystemId
                      - rootDirectory
                      type: object
                    host:
                      description: A directory of the container instance.
                      properties:
                        sourcePath:
                          description: The path on the host. Not on Fargate.
                          type: string
                      type: object
                    managedEBSVolume:
                      description: A new EBS volume for each task, which is deleted with it. A task can have one.
                      properties:
                        encrypted:
                          description: "Default: true."
                          type: boolean
                        filesystemType:
                          description: "It has to be that of the snapshot. Default: xfs, or ntfs on Windows."
                          enum:
                          - ext3
                          - ext4
                          - xfs
                          - ntfs
                          type: string
                        iops:
                          description: "Operations a second. io1 and io2 need it. Default: 3000 for gp3."
                          format: int32
                          minimum: 100.0
                          type: integer
                          maximum: 2147483647
                        kmsKeyId:
                          description: "The ARN of the KMS key to encrypt with. Default: the account's key for EBS."
                          type: string
                        roleArn:
                          description: An existing role with which ECS manages the volumes. By default one is made.
                          type: string
                        sizeInGiB:
                          description: "The size. Default: the snapshot's."
                          format: int32
                          maximum: 65536.0
                          minimum: 1.0
                          type: integer
                        snapshotId:
                          description: A snapshot that each volume starts as a copy of.
                          pattern: ^snap-[0-9a-f]+$
                          type: string
                        throughput:
                          description: MiB a second. Only for gp3.
                          format: int32
                          minimum: 125.0
                          type: integer
                          maximum: 2147483647
                        volumeInitializationRate:
                          description: MiB a second at which the snapshot is fetched.
                          format: int32
                          maximum: 300.0
                          minimum: 100.0
                          type: integer
                        volumeType:
                          description: "Default: gp3."
                          enum:
                          - gp2
                          - gp3
                          - io1
                          - io2
                          - st1
                          - sc1
                          - standard
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set sizeInGiB or snapshotId
                        rule: has(self.sizeInGiB) || has(self.snapshotId)
                    name:
                      description: The name that `volumeMounts` refers to.
                      pattern: ^[A-Za-z0-9_-]{1,255}$
                      type: string
                    secret:
                      description: >-
                        A Kubernetes Secret's keys as read-only files. Editing it rolls the tasks. It
                        is copied to Secrets Manager, and needs the chart's `readSecrets`.
                      properties:
                        defaultMode:
                          description: "The files' permissions, such as 0440 in YAML or 288 in JSON. They belong to root. Default: 0644."
                          format: int32
                          maximum: 511.0
                          minimum: 0.0
                          type: integer
                        items:
                          description: "The keys that become files. Default: every key, under its own name."
                          items:
                            properties:
                              key:
                                description: The key to read.
                                maxLength: 253
                                minLength: 1
                                type: string
                              mode:
                                description: "Its permissions. Default: `defaultMode`."
                                format: int32
                                maximum: 511.0
                                minimum: 0.0
                                type: integer
                              path:
                                description: The file's path inside the volume.
                                maxLength: 255
                                minLength: 1
                                type: string
                            required:
                            - key
                            - path
                            type: object
                          maxItems: 100
                          type: array
                        optional:
                          description: Leaves files out if the object or their key is missing.
                          type: boolean
                        secretName:
                          description: The Secret's name, in the service's namespace.
                          pattern: ^[a-z0-9][-.a-z0-9]{0,252}$
                          type: string
                      required:
                      - secretName
                      type: object
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - message: >-
                set launchType or capacityProviderStrategy, not both; only MANAGED_INSTANCES
                needs both
              rule: "!has(self.launchType) || (self.launchType == 'MANAGED_INSTANCES') == has(self.capacityProviderStrategy)"
            - message: adopt is immutable
              rule: has(self.adopt) == has(oldSelf.adopt)
            - message: schedulingStrategy is immutable
              rule: >-
                (has(self.schedulingStrategy) && self.schedulingStrategy == 'DAEMON') ==
                (has(oldSelf.schedulingStrategy) && oldSelf.schedulingStrategy == 'DAEMON')
            required:
            - containers
          status:
            description: What the operator last saw in AWS.
            properties:
              conditions:
                description: >-
                  Ready, Available, Reconciling, Stalled, PreflightPassed, and one for each kind
                  of resource.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                      minimum: -9007199254740991
                      maximum: 9007199254740991
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deploymentStage:
                description: >-
                  The stage of a BlueGreen, Canary or Linear deployment in progress, as ECS names
                  it.
                type: string
              images:
                description: >-
                  The images of the task definition that is serving, in the order of its
                  containers.
                items:
                  type: string
                type: array
              lastFailure:
                description: Why a rollout last failed, or why tasks are failing now.
                properties:
                  container:
                    description: The container at fault.
                    type: string
                  exitCode:
                    description: Its exit code.
                    format: int32
                    type: integer
                    minimum: -2147483648
                    maximum: 2147483647
                  generation:
                    description: The generation that failed.
                    format: int64
                    type: integer
                    minimum: -9007199254740991
                    maximum: 9007199254740991
                  logGroup:
                    description: The log group that holds its output.
                    type: string
                  logStream:
                    description: Its log stream.
                    type: string
                  message:
                    description: The cause in plain words, with a next step.
                    type: string
                  reason:
                    description: The cause in one word, such as ImageNotFound or OutOfMemory.
                    type: string
                required:
                - message
                - reason
                type: object
              lastHandledReconcile:
                description: The value of the reconcile annotation that was last acted on.
                type: string
              loadBalancers:
                description: The load balancers that its routes are on.
                items:
                  properties:
                    dnsName:
                      description: Its DNS name, for a CNAME or an alias record.
                      type: string
                    hostedZoneId:
                      description: The hosted zone of that name, for an alias record.
                      type: string
                    name:
                      description: Its name in the environment.
                      type: string
                  required:
                  - dnsName
                  - hostedZoneId
                  - name
                  type: object
                type: array
              observedGeneration:
                description: >-
                  The generation that the conditions describe; -1 until the operator has seen the
                  object.
                format: int64
                type: integer
                minimum: -9007199254740991
                maximum: 9007199254740991
                default: -1
              observedInputs:
                description: >-
                  A digest of the ConfigMaps, and of the annotations promote, abort and
                  rollback-to, that the conditions describe. A change to these leaves the generation as it
                  is.
                type: string
              readyReplicas:
                description: How many tasks are running.
                format: int32
                type: integer
                minimum: -2147483648
                maximum: 2147483647
              replicas:
                description: How many tasks ECS is asked to run.
                format: int32
                type: integer
                minimum: -2147483648
                maximum: 2147483647
              resources:
                description: The AWS resources that the service uses.
                items:
                  properties:
                    id:
                      description: Its ARN or id.
                      type: string
                    kind:
                      description: The kind of resource.
                      enum:
                      - Subnets
                      - Cluster
                      - LogGroup
                      - ExecutionRole
                      - TaskRole
                      - DeploymentRole
                      - Secret
                      - LoadBalancerSecurityGroup
                      - SecurityGroup
                      - LoadBalancer
                      - WebAcl
                      - Certificate
                      - ValidationRecord
                      - Listener
                      - TargetGroup
                      - ListenerRule
                      - HttpsRedirect
                      - DnsRecord
                      - Discovery
                      - TaskDefinition
                      - PreDeploy
                      - Task
                      - Standby
                      - Service
                      - ServiceConnect
                      - Autoscaling
                      type: string
                    name:
                      description: Its name.
                      type: string
                    ownership:
                      description: "Owned: made for this object. Shared: made for the environment. External: someone else's."
                      enum:
                      - Owned
                      - Shared
                      - External
                      type: string
                    users:
                      description: "In an environment: how many services use it."
                      format: int32
                      type: integer
                      minimum: -2147483648
                      maximum: 2147483647
                  required:
                  - id
                  - kind
                  - name
                  - ownership
                  type: object
                type: array
              shift:
                description: How far that deployment is with moving the traffic.
                properties:
                  expectedEnd:
                    description: >-
                      About when its waits and its bake time will be over. It is absent while that
                      depends on tasks that start, or on a promotion.
                    format: date-time
                    type: string
                  expires:
                    description: When ECS rolls it back unless it has been promoted.
                    format: date-time
                    type: string
                  pause:
                    description: "While it waits for a promotion: the value of the promote annotation that counts only for this pause."
                    type: string
                  percent:
                    description: The share of the traffic that the new tasks have.
                    format: double
                    maximum: 100.0
                    minimum: 0.0
                    type: number
                  since:
                    description: When it was first seen at this stage and share.
                    format: date-time
                    type: string
                required:
                - percent
                - since
                type: object
              steps:
                description: The latest tasks of pre-deploy steps, oldest first.
                items:
                  properties:
                    name:
                      description: The step's name.
                      type: string
                    taskArn:
                      description: Its task.
                      type: string
                  required:
                  - name
                  - taskArn
                  type: object
                type: array
              taskDefinitionArn:
                description: The task definition that is serving.
                type: string
              url:
                description: The address of the first route.
                type: string
            type: object
            default: {}
        required:
        - spec
        title: EcsService
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name may have at most 63 characters
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
