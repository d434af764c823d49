---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ecsenvironments.ecs-operator.dev
spec:
  group: ecs-operator.dev
  names:
    categories:
    - ecs
    kind: EcsEnvironment
    plural: ecsenvironments
    shortNames:
    - ecsenv
    singular: ecsenvironment
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.accountId
      name: Account
      type: string
    - jsonPath: .status.region
      name: Region
      type: string
    - jsonPath: .status.services
      name: Services
      type: integer
    - jsonPath: .status.conditions[?(@.type=="EventsArriving")].reason
      name: Events
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Where EcsServices run, what they share and what they may ask for. It holds
          nothing in AWS until a service needs it.
        properties:
          spec:
            description: >-
              An empty spec means the operator's own account and region, and the default VPC.
              Account, region, VPC, cluster and a load balancer's type and scheme are pinned
              while anything is owned there.
            properties:
              accountId:
                description: "A guard: credentials for any other account are refused."
                pattern: ^[0-9]{12}$
                type: string
              assumeRole:
                description: >-
                  A role to assume for everything in this environment, such as one in another
                  account.
                properties:
                  externalId:
                    description: The external id that the role's trust policy asks for.
                    maxLength: 1224
                    minLength: 2
                    type: string
                  roleArn:
                    description: The role's ARN.
                    pattern: ^arn:[a-z-]+:iam::[0-9]{12}:role/.+$
                    type: string
                required:
                - roleArn
                type: object
              cluster:
                description: >-
                  The ECS cluster. By default one is made, with a name derived from the
                  environment's.
                properties:
                  containerInsights:
                    description: "Turns CloudWatch Container Insights on. Default: false."
                    type: boolean
                  enhancedContainerInsights:
                    description: "Turns it on with metrics for each task and container, which cost more. Default: false, but beside `containerInsights: true` a cluster that has them keeps them."
                    type: boolean
                  existingName:
                    description: An existing cluster to use as it is.
                    pattern: ^[A-Za-z0-9_-]{1,255}$
                    type: string
                  name:
                    description: The name of the cluster to make.
                    pattern: ^[A-Za-z0-9_-]{1,255}$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: "existingName names a cluster that the operator does not change: set nothing beside it"
                  rule: "!has(self.existingName) || !(has(self.name) || has(self.containerInsights) || has(self.enhancedContainerInsights))"
                - message: enhancedContainerInsights turns on what containerInsights turns off
                  rule: "!(has(self.containerInsights) && has(self.enhancedContainerInsights) && !self.containerInsights && self.enhancedContainerInsights)"
              deletionPolicy:
                description: "The default `deletionPolicy` of the environment's services. Default: Delete."
                enum:
                - Delete
                - Retain
                type: string
              discovery:
                description: The Cloud Map namespace for services that set `discovery` or `serviceConnect`.
                properties:
                  namespace:
                    description: >-
                      The private DNS namespace to make, such as prod.internal. With {namespace} in
                      it, each Kubernetes namespace gets its own.
                    maxLength: 253
                    pattern: >-
                      ^([a-z0-9]|[{]namespace[}])(([-.a-z0-9]|[{]namespace[}])*([a-z0-9]|[{]namespace[}]))?$
                    type: string
                required:
                - namespace
                type: object
              dns:
                description: Where routes' hosts get DNS records.
                properties:
                  adoptRecords:
                    description: >-
                      Hosts whose existing records the operator may take over. Each is replaced in
                      one change, once its routes serve, and is from then on the operator's to change and
                      to delete.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 500
                    type: array
                  hostedZoneIds:
                    description: >-
                      Route 53 zones. A route's host inside one of them gets an alias record. Where a
                      public and a private zone both hold it, both get one, but an internal load
                      balancer only the private one.
                    items:
                      pattern: ^[A-Za-z0-9]{1,32}$
                      type: string
                    type: array
                  issueCertificates:
                    description: "Gets a certificate from ACM for each host in one of the public zones that no certificate covers, so that its route is served over HTTPS. Default: false."
                    type: boolean
                type: object
              events:
                description: >-
                  Events from AWS, with which a lost task or a change by someone else is noticed
                  in seconds.
                properties:
                  queueUrl:
                    description: >-
                      The SQS queue that `ecs-operator setup --events` has made in the environment's
                      account and region. The operator deletes the events that it reads, so nothing
                      else may read this queue.
                    maxLength: 256
                    minLength: 1
                    type: string
                required:
                - queueUrl
                type: object
                x-kubernetes-validations:
                - message: >-
                    queueUrl has to be the URL of a standard queue, with nothing after its name,
                    such as https://sqs.eu-west-1.amazonaws.com/123456789012/NAME
                  rule: self.queueUrl.matches('^https?://[^/ ]+/[0-9]{12}/[A-Za-z0-9_-]{1,80}$')
              fileWriterImage:
                description: "The image that writes the files of `configMap` and `secret` volumes. It needs sh, base64, chmod, mkdir and printenv. Default: public.ecr.aws/docker/library/busybox:1.37.0."
                maxLength: 1024
                minLength: 1
                type: string
              keepUnusedSeconds:
                description: "How long a shared resource outlives its last user. Default: 3600 for a load balancer, so that its DNS name survives the replacement of a service, and 0 for everything else."
                format: int32
                minimum: 0.0
                type: integer
                maximum: 2147483647
              loadBalancers:
                description: "Load balancers that routes can name. Each is made for its first route and removed after its last. Default: one called public and one called internal."
                items:
                  properties:
                    allowedCidrs:
                      description: "Who may connect. Default: everyone if it faces the internet, else the VPC."
                      items:
                        type: string
                      type: array
                    attributes:
                      additionalProperties:
                        type: string
                      description: Load balancer attributes, such as idle_timeout.timeout_seconds.
                      type: object
                    certificateArns:
                      description: ACM certificates for every HTTPS or TLS listener. The first is the default.
                      items:
                        type: string
                      maxItems: 26
                      type: array
                    existing:
                      description: >-
                        Someone else's load balancer, on which only the operator's own rules are added
                        and removed.
                      properties:
                        listenerArns:
                          description: The listeners that routes may use, all of one application load balancer.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                        priorities:
                          description: "The rule priorities that the operator may use. Default: 20000 to 49999."
                          properties:
                            from:
                              description: The first.
                              format: int32
                              maximum: 50000.0
                              minimum: 1.0
                              type: integer
                            to:
                              description: The last.
                              format: int32
                              maximum: 50000.0
                              minimum: 1.0
                              type: integer
                          required:
                          - from
                          - to
                          type: object
                          x-kubernetes-validations:
                          - message: the range needs at least 48 priorities, one for each level of precedence
                            rule: self.to - self.from >= 47
                      required:
                      - listenerArns
                      type: object
                    ipAddressType:
                      description: "With dualstack it has IPv6 addresses too, and its hosts get AAAA records. Its subnets need IPv6 ranges. Default: ipv4."
                      enum:
                      - ipv4
                      - dualstack
                      type: string
                    name:
                      description: The name that routes use.
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    scheme:
                      description: "Default: Internal for the one called internal, else InternetFacing."
                      enum:
                      - InternetFacing
                      - Internal
                      type: string
                    securityGroupIds:
                      description: Security groups beside its own.
                      items:
                        type: string
                      maxItems: 4
                      type: array
                    sslPolicy:
                      description: "The TLS policy. Default: ELBSecurityPolicy-TLS13-1-2-2021-06."
                      type: string
                    subnets:
                      description: "Its subnets, of which one in each zone is used. Default: the public subnets if it faces the internet, else the environment's. Subnets tagged kubernetes.io/role/elb or internal-elb are preferred, and the choice is kept while the load balancer exists."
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
                    type:
                      description: "Application serves HTTP routes, and Network serves TCP, UDP and TLS routes. Default: Application."
                      enum:
                      - Application
                      - Network
                      type: string
                    webAclArn:
                      description: >-
                        A regional AWS WAF web ACL that checks every request. Only for the type
                        Application.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: "existing names a load balancer that the operator does not change: set only name beside it"
                    rule: "!has(self.existing) || !(has(self.type) || has(self.ipAddressType) || has(self.webAclArn) || has(self.scheme) || has(self.subnets) || has(self.certificateArns) || has(self.sslPolicy) || has(self.allowedCidrs) || has(self.securityGroupIds) || has(self.attributes))"
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              network:
                description: The VPC, and the defaults for the services' networking.
                properties:
                  assignPublicIp:
                    description: "Gives each Fargate task a public address. Default: true only where the subnets are public. With false, a service needs the grant `publicIp` to ask for one."
                    type: boolean
                  subnets:
                    description: "Where tasks run. Default: the private subnets that have a way out, else the public ones. The default is chosen once, and kept while a service uses it."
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
                  tagSubnets:
                    description: "Marks the subnets in use with a tag that says they are shared. Default: false."
                    type: boolean
                  vpcId:
                    description: "Default: the region's default VPC."
                    pattern: ^vpc-[0-9a-z]+$
                    type: string
                type: object
              policy:
                description: >-
                  Who may use the environment, and what they may name. By default every namespace
                  may use it, and a service may name nothing in AWS that is not its own.
                properties:
                  grants:
                    description: What services may name beyond their own resources.
                    items:
                      properties:
                        actions:
                          description: >-
                            What role statements may allow on those ARNs. Beside a limited list of actions,
                            the pattern "*" counts only for statements, and does not let a service name
                            every role or secret.
                          items:
                            type: string
                          type: array
                        arns:
                          description: >-
                            ARN patterns, matched field by field. `*` is a wildcard and `{namespace}` the
                            service's namespace, which may touch neither `*` nor a character that a
                            namespace's name can hold.
                          items:
                            type: string
                          type: array
                        hostAccess:
                          description: >-
                            Allows privileged containers, devices, added capabilities, host volumes, the
                            host and bridge network modes, and the host's pid or ipc namespace.
                          type: boolean
                        hosts:
                          description: >-
                            Host patterns. A wildcard host always needs one, and a route without hosts on
                            an existing listener needs "*". Once any grant lists hosts, every route needs a
                            granted host.
                          items:
                            type: string
                          type: array
                        limits:
                          description: >-
                            Limits for these namespaces, in place of the policy's. Of several grants, the
                            highest counts.
                          properties:
                            cpu:
                              description: "The CPU of those tasks: ECS units from 128 up, or vCPUs (16, \"0.5\", \"200 vCPU\")."
                              x-kubernetes-int-or-string: true
                              minimum: -2147483648
                              maximum: 2147483647
                            listenerRules:
                              description: Listener rules, on all load balancers together.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 0.0
                              type: integer
                            tasks:
                              description: >-
                                Tasks. An autoscaled service counts with its `maxReplicas`, and a DAEMON
                                service as one.
                              format: int32
                              maximum: 2147483647.0
                              minimum: 0.0
                              type: integer
                          type: object
                        listenerPorts:
                          description: Listener ports. Only 80 and 443 of an Application load balancer need no grant.
                          items:
                            format: int32
                            type: integer
                            minimum: -2147483648
                            maximum: 2147483647
                          type: array
                        namespaceSelector:
                          description: "The namespaces that get this grant. Default: all."
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        publicIp:
                          description: "Allows `assignPublicIp: true` where the environment says false."
                          type: boolean
                      type: object
                    type: array
                  limits:
                    description: "What the services of each namespace may use together. Default: no limits."
                    properties:
                      cpu:
                        description: "The CPU of those tasks: ECS units from 128 up, or vCPUs (16, \"0.5\", \"200 vCPU\")."
                        x-kubernetes-int-or-string: true
                        minimum: -2147483648
                        maximum: 2147483647
                      listenerRules:
                        description: Listener rules, on all load balancers together.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 0.0
                        type: integer
                      tasks:
                        description: >-
                          Tasks. An autoscaled service counts with its `maxReplicas`, and a DAEMON
                          service as one.
                        format: int32
                        maximum: 2147483647.0
                        minimum: 0.0
                        type: integer
                    type: object
                  namespaceSelector:
                    description: "The namespaces that may use this environment. Default: all."
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  permissionsBoundaryArn:
                    description: "A permissions boundary for every role that the operator makes. Default: the operator's `--permissions-boundary`, if it has one."
                    type: string
                  unrestricted:
                    description: "For one trusted team: services need no grants."
                    type: boolean
                type: object
              region:
                description: "The AWS region. Default: the operator's."
                pattern: ^[a-z]{2,5}(-[a-z]+)+-[0-9]+$
                type: string
              suspend:
                description: >-
                  Stops all AWS writes for the environment and its services. Status is still
                  reported.
                type: boolean
              tags:
                additionalProperties:
                  type: string
                description: Tags for every AWS resource of the environment and its services, roles included.
                type: object
            type: object
            default: {}
          status:
            description: What the operator last saw in AWS.
            properties:
              accountId:
                description: The AWS account in use.
                type: string
              clusterName:
                description: The name of the ECS cluster in use.
                type: string
              conditions:
                description: >-
                  Ready, Reconciling, Stalled, PreflightPassed, EventsArriving,
                  IntervalsStretched, PruningHeld, and one for each kind of resource.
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
              defaultPermissionsBoundaryArn:
                description: >-
                  That installation's permissions boundary, which roles get unless
                  `policy.permissionsBoundaryArn` is set.
                type: string
              installationId:
                description: The id of the installation that manages this environment.
                type: string
              jobs:
                description: How many EcsCronJobs and unfinished EcsJobs use it, if any do.
                format: int32
                type: integer
                minimum: -2147483648
                maximum: 2147483647
              lastHandledReconcile:
                description: The value of the reconcile annotation that was last acted on.
                type: string
              lastHandledTakeOver:
                description: The value of the take-over annotation that was last acted on.
                type: string
              loadBalancers:
                description: >-
                  The load balancers that its services use, and those that it keeps for a while
                  after them.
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
              region:
                description: The AWS region in use.
                type: string
              resources:
                description: The AWS resources that its services share.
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
              services:
                description: How many EcsServices name this environment.
                format: int32
                type: integer
                minimum: -2147483648
                maximum: 2147483647
              vpcId:
                description: The VPC in use.
                type: string
            type: object
            default: {}
        required:
        - spec
        title: EcsEnvironment
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name may have at most 63 characters
    served: true
    storage: true
    subresources:
      status: {}
