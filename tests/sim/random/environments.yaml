# What the generator may do to an environment, over the spec of `Scenery::environment`. See services.yaml.

- field: certificates
  weight: 8
  values:
    none: {}
    issued: {dns: {issueCertificates: true}}
    one: {loadBalancers: [{name: public, certificateArns: [$CERTIFICATE_A]}]}
    two:
      loadBalancers:
        - {name: public, certificateArns: [$CERTIFICATE_B, $CERTIFICATE_A], sslPolicy: ELBSecurityPolicy-TLS13-1-3-2021-06}

- field: balancer
  weight: 5
  values:
    default: {}
    guarded: {loadBalancers: [{name: public, allowedCidrs: [203.0.113.0/24], securityGroupIds: [$GROUP]}]}
    patient: {loadBalancers: [{name: public, attributes: {idle_timeout.timeout_seconds: "120"}}]}
    two-zones: {loadBalancers: [{name: public, subnets: {ids: [$SUBNET_A, $SUBNET_B]}}]}
    tagged: {loadBalancers: [{name: internal, subnets: {tags: {tier: all}}}]}
    dualstack: {loadBalancers: [{name: public, ipAddressType: dualstack, webAclArn: $WEB_ACL_A}]}
    bad-type: {loadBalancers: [{name: edge, type: Application}]}
    third: {loadBalancers: [{name: third}]}
    bad-scheme: {loadBalancers: [{name: public, scheme: Internal}]}

- field: existing
  weight: 4
  values:
    default: {}
    range: {loadBalancers: [{name: borrowed, existing: {priorities: {from: 31000, to: 40000}}}]}
    public:
      loadBalancers:
        - name: public
          existing: {listenerArns: [$LISTENER]}
          certificateArns: null
          sslPolicy: null
          allowedCidrs: null
          securityGroupIds: null
          attributes: null
          subnets: null
          scheme: null
          ipAddressType: null
          webAclArn: null

- field: names
  weight: 3
  values:
    default: {}
    adopting: {dns: {adoptRecords: [www.example.com]}}
    no-dns: {dns: null}
    namespace: {discovery: {namespace: $NAME-2.internal}}

- field: network
  weight: 3
  values:
    default: {}
    ids: {network: {subnets: {ids: [$SUBNET_A, $SUBNET_B]}, assignPublicIp: true}}
    tags: {network: {subnets: {tags: {tier: all}}, tagSubnets: true}}

- field: location
  weight: 2
  values:
    default: {}
    explicit: {region: $REGION, accountId: $ACCOUNT, network: {vpcId: $VPC}}
    assumed: {assumeRole: {roleArn: $OPERATOR_ROLE, externalId: prod}}

- field: events
  weight: 3
  values:
    none: {}
    queue: {events: {queueUrl: $QUEUE}}
    bad-missing: {events: {queueUrl: $QUEUE-missing}}

- field: cluster
  weight: 2
  values:
    default: {}
    insights: {cluster: {containerInsights: true}}
    enhanced: {cluster: {enhancedContainerInsights: true}}
    bad-renamed: {cluster: {name: $NAME-renamed}}
    bad-fleet: {cluster: {existingName: fleet}}

- field: policy
  weight: 5
  values:
    unrestricted: {}
    granted:
      policy!:
        namespaceSelector: {matchExpressions: [{key: team, operator: In, values: [shop, blog]}]}
        limits: {tasks: 20, cpu: 16, listenerRules: 20}
        grants:
          - &own
            arns: [$CERTIFICATE_A, $CERTIFICATE_B, $SECRET_A, $SECRET_B, "arn:aws:ec2:*:*:*", "arn:aws:ssm:*:*:*"]
            hosts: ["*"]
            listenerPorts: [8000, 8443]
            hostAccess: true
            publicIp: true
          - namespaceSelector: {matchLabels: {team: shop}}
            arns: ["arn:aws:s3:::*", "arn:aws:iam::aws:policy/*"]
            actions: ["s3:*"]
          - namespaceSelector: {matchExpressions: [{key: team, operator: NotIn, values: [shop]}]}
            limits: {tasks: 2, cpu: 1, listenerRules: 2}
    revoked: {policy!: {grants: [*own]}}
    shop-only: {policy: {namespaceSelector: {matchLabels: {team: shop}}}}

- field: boundary
  weight: 3
  values:
    none: {}
    a: {policy: {permissionsBoundaryArn: $BOUNDARY_A}}
    b: {policy: {permissionsBoundaryArn: $BOUNDARY_B}}

- field: settings
  weight: 4
  values:
    default: {}
    tags: {tags: {owner: platform}}
    keep: {keepUnusedSeconds: 300}
    writer: {fileWriterImage: example/busybox:1}
    retain: {deletionPolicy: Retain}
    suspend: {suspend: true}
