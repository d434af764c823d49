//! What the operator makes for a service reaches no further than that service needs.

use itertools::Itertools;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn tasks_admit_only_the_routed_port_and_only_from_the_load_balancer() {
    let t = Test::start().await;
    let spec = "
        containers:
          - name: web
            image: example/web:1
            ports: [{name: http, containerPort: 8080}, {name: admin, containerPort: 9090}]
        routes: [{port: http}]";
    let web = t.service("web", spec).await;
    let worker = t.worker("worker", "").await;

    let (web, worker) = (web.ready().await, worker.ready().await);

    let (tasks, balancer) = (web.id("SecurityGroup"), web.id("LoadBalancerSecurityGroup"));
    assert_eq!(t.ingress(&tasks).await, [format!("tcp 8080 from {balancer}")]);
    assert_eq!(t.ingress(&balancer).await, ["tcp 80 from 0.0.0.0/0"]);
    assert!(t.ingress(&worker.id("SecurityGroup")).await.is_empty());
    let network = &t.ecs_service(&web).await["networkConfiguration"]["awsvpcConfiguration"];
    assert_eq!(network["securityGroups"], json!([tasks]));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_execution_role_reaches_only_its_own_images_and_logs() {
    let t = Test::start().await;
    t.environment("default", "policy: {grants: [{arns: ['arn:aws:ecr:*:*:repository/shop/*']}]}").await;
    let image = "111122223333.dkr.ecr.eu-west-1.amazonaws.com/shop/api:1";
    let containers = json!([{"name": "api", "image": image}, {"name": "agent", "image": "agent:1"}]);

    let state = t.worker("api", json!({"containers": containers})).await.ready().await;

    let (role, logs) = (state.resource("ExecutionRole"), state.resource("LogGroup").name);
    assert_eq!(t.task_definition(&state).await["executionRoleArn"], role.id);
    let attached = t.call("iam", "ListAttachedRolePolicies", json!({"RoleName": role.name})).await;
    assert!(items(&attached["AttachedPolicies"]).is_empty());

    let repository = "arn:aws:ecr:eu-west-1:111122223333:repository/shop/api";
    let mut granted = Vec::new();
    for statement in t.role_statements(&role.name).await {
        let actions = items(&statement["Action"]).iter().map(text);
        for (action, resource) in actions.cartesian_product(items(&statement["Resource"])) {
            let resource = text(resource);
            let is_scoped = match action {
                // IAM offers no narrower resource for this one.
                "ecr:GetAuthorizationToken" => resource == "*",
                "ecr:BatchCheckLayerAvailability" | "ecr:BatchGetImage" | "ecr:GetDownloadUrlForLayer" => {
                    resource == repository
                        || resource == "arn:aws:ecr:us-east-1:*:repository/aws-guardduty-agent-fargate"
                }
                "ecr:BatchImportUpstreamImage" | "ecr:CreateRepository" => resource == repository,
                "logs:CreateLogStream" | "logs:PutLogEvents" => {
                    format!("{resource}:").contains(&format!(":log-group:{logs}:"))
                }
                _ => false,
            };
            assert!(is_scoped, "the role allows {action} on {resource}");
            granted.push(action.to_owned());
        }
    }
    for needed in
        ["ecr:GetAuthorizationToken", "ecr:BatchGetImage", "ecr:BatchImportUpstreamImage", "logs:PutLogEvents"]
    {
        assert!(granted.iter().any(|action| action == needed), "{needed} is missing");
    }
    t.finish().await;
}
