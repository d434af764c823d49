# Someone else's roles, log group, security group, target group and Cloud Map service.
least:
  containers: [{name: web, image: example/web:1}]

a:
  replicas: 2
  containers: [{name: web, image: example/web:1, ports: [{containerPort: 8080}]}]
  routes: [{targetGroupArn: $TARGET_GROUP_A}]
  network: {createSecurityGroup: false, securityGroupIds: [$GROUP_A]}
  discovery: {registryArn: $REGISTRY_A}
  executionRole: {arn: $ROLE_A}
  taskRole: {arn: $ROLE_A}
  logs: {groupName: a}

b:
  replicas: 1
  containers: [{name: web, image: example/web:1, ports: [{containerPort: 8080}]}]
  routes: [{targetGroupArn: $TARGET_GROUP_B}]
  network: {createSecurityGroup: false, securityGroupIds: [$GROUP_B]}
  discovery: {registryArn: $REGISTRY_B}
  executionRole: {arn: $ROLE_B}
  taskRole: {arn: $ROLE_B}
  logs: {groupName: b}
