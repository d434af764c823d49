---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ecscronjobs.ecs-operator.dev
spec:
  group: ecs-operator.dev
  names:
    categories:
    - ecs
    kind: EcsCronJob
    plural: ecscronjobs
    shortNames:
    - ecscron
    singular: ecscronjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .status.lastScheduleTime
      name: Last
      type: date
    - jsonPath: .status.nextScheduleTime
      name: Next
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Creates EcsJobs on a schedule. They share its roles, security group, log group
          and task definition.
        properties:
          spec:
            description: When to run which job.
            properties:
              concurrencyPolicy:
                description: >-
                  What happens when a job is due and the last one has not finished. Forbid (the
                  default) waits for it, Allow runs both, and Replace stops it.
                enum:
                - Forbid
                - Allow
                - Replace
                type: string
              deletionPolicy:
                description: "What deleting this object does to the resources that its jobs share. Default: the environment's."
                enum:
                - Delete
                - Retain
                type: string
              failedJobsHistoryLimit:
                description: "How many jobs that have failed to keep. Default: 1."
                format: int32
                minimum: 0.0
                type: integer
                maximum: 2147483647
              jobTemplate:
                description: The job to create.
                properties:
                  metadata:
                    description: Labels and annotations for each job.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: The job's annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: The job's labels.
                        type: object
                    type: object
                  spec:
                    description: The spec of each job.
                    properties:
                      activeDeadlineSeconds:
                        description: "How long the job may take from its start, with all its tries. Default: no limit."
                        format: int32
                        maximum: 2147483647
                        minimum: 1.0
                        type: integer
                      backoffLimit:
                        description: "How often a task that has failed is run again. One that never started uses up no try. Default: 0."
                        format: int32
                        maximum: 100.0
                        minimum: 0.0
                        type: integer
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
                      container:
                        description: The essential container whose exit code counts. Optional if there is only one.
                        type: string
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
                              maximum: 2147483647
                              minimum: 0.0
                              type: integer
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
                                  maximum: 2147483647
                                  minimum: 0.0
                                  type: integer
                                sharedMemorySize:
                                  description: The size of /dev/shm in MiB. Not on Fargate.
                                  format: int32
                                  maximum: 2147483647
                                  minimum: -2147483648
                                  type: integer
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
                                        maximum: 2147483647
                                        minimum: 1.0
                                        type: integer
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
                              maximum: 2147483647
                              minimum: 6.0
                              type: integer
                            memoryReservation:
                              description: MiB reserved for this container.
                              format: int32
                              maximum: 2147483647
                              minimum: 6.0
                              type: integer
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
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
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
                              maximum: 2147483647
                              minimum: 0.0
                              type: integer
                            stopTimeout:
                              description: Seconds between SIGTERM and SIGKILL. On Fargate, 2 to 120.
                              format: int32
                              maximum: 2147483647
                              minimum: 0.0
                              type: integer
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
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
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
                                    maximum: 2147483647
                                    minimum: -2147483648
                                    type: integer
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
                        maximum: 2147483647
                        minimum: -2147483648
                        pattern: ^[0-9]{0,9}([^0-9]|$)
                        x-kubernetes-int-or-string: true
                      deletionPolicy:
                        description: "Whether deleting this object stops its task and removes its resources. Default: the environment's."
                        enum:
                        - Delete
                        - Retain
                        type: string
                      enableExecuteCommand:
                        description: >-
                          Allows `ecs-operator exec`, and gives the task role what that needs. It reaches
                          only tasks started afterwards.
                        type: boolean
                      environmentName:
                        description: "The EcsEnvironment to run in. Immutable. Default: that of `fromService`, or else `default`."
                        maxLength: 63
                        minLength: 1
                        type: string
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
                      fromService:
                        description: >-
                          Runs the revision that an EcsService in this namespace is serving, with its
                          roles, network and logs, in place of `containers`.
                        properties:
                          args:
                            description: Replaces the container's `args`.
                            items:
                              type: string
                            type: array
                          container:
                            description: The essential container that runs the job. Optional if there is only one.
                            type: string
                          env:
                            description: Variables to add for this job.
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
                            description: The EcsService's name.
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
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
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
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
                        maximum: 2147483647
                        minimum: -2147483648
                        pattern: ^[0-9]{0,9}([^0-9]|$)
                        x-kubernetes-int-or-string: true
                      network:
                        description: Subnets and firewall of the tasks, in the awsvpc network mode.
                        properties:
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
                      suspend:
                        description: Starts no further task. One that runs goes on.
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
                      ttlSecondsAfterFinished:
                        description: "Deletes the job this long after it has finished, unless Argo CD, Flux or Helm would create it again, or a service's `deployment.after` names it. Default: it stays."
                        format: int32
                        maximum: 2147483647
                        minimum: 0.0
                        type: integer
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
                                  maximum: 2147483647
                                  minimum: 100.0
                                  type: integer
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
                                  maximum: 2147483647
                                  minimum: 125.0
                                  type: integer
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
                    - message: set either containers or fromService
                      rule: has(self.containers) != has(self.fromService)
                    - rule: "!has(self.launchType) || (self.launchType == 'MANAGED_INSTANCES') == has(self.capacityProviderStrategy)"
                      message: >-
                        set launchType or capacityProviderStrategy, not both; only MANAGED_INSTANCES
                        needs both
                    - rule: "(has(self.environmentName) ? self.environmentName : 'default') == (has(oldSelf.environmentName) ? oldSelf.environmentName : 'default')"
                      message: environmentName is immutable
                required:
                - spec
                type: object
              schedule:
                description: >-
                  Minute, hour, day of the month, month and day of the week, as in a CronJob; or
                  @hourly, @daily, @weekly, @monthly or @yearly.
                maxLength: 256
                minLength: 1
                type: string
              startingDeadlineSeconds:
                description: "How late a job may start, after an outage or behind another. Default: no limit."
                format: int32
                minimum: 10.0
                type: integer
                maximum: 2147483647
              successfulJobsHistoryLimit:
                description: "How many jobs that have succeeded to keep. Default: 3."
                format: int32
                minimum: 0.0
                type: integer
                maximum: 2147483647
              suspend:
                description: Creates no further jobs. Those that run go on.
                type: boolean
              timeZone:
                description: "The schedule's time zone, such as Europe/London. Default: UTC."
                maxLength: 64
                minLength: 1
                type: string
            required:
            - jobTemplate
            - schedule
            type: object
          status:
            description: What the operator last saw of its jobs and in AWS.
            properties:
              active:
                description: The names of its jobs that have yet to finish.
                items:
                  type: string
                type: array
              conditions:
                description: Ready, Reconciling, Stalled, and one for each kind of resource.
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
              lastFailure:
                description: Why its latest job to finish failed, if it did.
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
              lastScheduleTime:
                description: The time for which it last created a job.
                format: date-time
                type: string
              lastSuccessfulTime:
                description: When a job of its last succeeded.
                format: date-time
                type: string
              nextScheduleTime:
                description: When the next job is due.
                format: date-time
                type: string
              observedGeneration:
                description: >-
                  The generation that the conditions describe; -1 until the operator has seen the
                  object.
                format: int64
                type: integer
                minimum: -9007199254740991
                maximum: 9007199254740991
                default: -1
              resources:
                description: The AWS resources that its jobs share.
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
            type: object
            default: {}
        required:
        - spec
        title: EcsCronJob
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 52
          message: the name may have at most 52 characters
    served: true
    storage: true
    subresources:
      status: {}
