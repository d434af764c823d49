//! EBS volumes, Managed Instances, Container Insights, and the finer settings of a deployment.

use crate::harness::*;

const VOLUME: &str = "volumes: [{name: data, managedEBSVolume: {sizeInGiB: 10}}]";
const FUNCTION: &str = "arn:aws:lambda:us-east-1:123456789012:function:smoke-test:live";

async fn volume(t: &Test, state: &State) -> Value {
    t.ecs_service(state).await["deployments"][0]["volumeConfigurations"][0]["managedEBSVolume"].clone()
}

async fn configuration(t: &Test, state: &State) -> Value {
    t.ecs_service(state).await["deploymentConfiguration"].take()
}

#[tokio::test(start_paused = true)]
async fn an_ebs_volume_comes_with_its_role_for_the_service_its_steps_and_its_jobs() {
    let t = Test::start().await;
    let worker = t.worker("worker", VOLUME).await;
    worker.patch("deployment: {preDeploy: [{name: migrate}]}").await;
    let state = worker.ready().await;
    let expected = json!([10, "gp3", true, state.id("DeploymentRole")]);
    let found = volume(&t, &state).await;
    assert_eq!(json!(["sizeInGiB", "volumeType", "encrypted", "roleArn"].map(|field| &found[field])), expected);
    assert!(t.job("report", "{containers: null, fromService: {name: worker}}").await.ended().await.is("Complete"));
    assert!(t.job("own", VOLUME).await.ended().await.is("Complete"));
    t.assert_quiet().await;

    let mark = t.settle().await;
    worker.patch(VOLUME.replace("10", "20")).await;
    assert_eq!(volume(&t, &worker.ready().await).await["sizeInGiB"], 20);
    assert_eq!(t.writes_since(&mark).action("UpdateService").len(), 1);
    assert!(t.writes_since(&mark).action("RegisterTaskDefinition").is_empty());

    t.aws.set_image("example/worker:bad", Behaviour::Exit(1));
    worker.patch("{volumes: null, deployment: null, containers: [{name: worker, image: 'example/worker:bad'}]}").await;
    assert_eq!(volume(&t, &worker.stalled("RolledBack").await).await["sizeInGiB"], 20);

    worker.set_image("example/worker:2").await;
    let state = worker.ready().await;
    assert!(volume(&t, &state).await.is_null() && state.resources_of("DeploymentRole").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn managed_instances_are_reached_through_their_provider() {
    let t = Test::start().await;
    t.foreign_call("ecs", "CreateCluster", "clusterName: own").await;
    t.foreign_call("ecs", "CreateCapacityProvider", "{name: managed, cluster: own, managedInstancesProvider: {}}")
        .await;
    t.environment("default", "cluster: {existingName: own}").await;
    let spec = "{launchType: MANAGED_INSTANCES, capacityProviderStrategy: [{capacityProvider: managed}], memory: 512}";

    let state = t.worker("worker", spec).await.ready().await;

    assert_eq!(t.task_definition(&state).await["requiresCompatibilities"], json!(["MANAGED_INSTANCES"]));
    assert!(t.ecs_service(&state).await["launchType"].is_null());
    assert!(t.try_apply(Test::worker_manifest("other", "launchType: MANAGED_INSTANCES")).await.is_err());
    t.assert_quiet().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn enhanced_insights_and_managed_tags_follow_the_spec() {
    let t = Test::start().await;
    let environment = t.environment("default", "cluster: {enhancedContainerInsights: true}").await;
    let worker = t.worker("worker", "enableECSManagedTags: false").await;
    let state = worker.ready().await;
    let insights = async || {
        let params = json!({"clusters": [state.id("Cluster")], "include": ["SETTINGS"]});
        t.call("ecs", "DescribeClusters", params).await["clusters"][0]["settings"][0]["value"].take()
    };
    assert_eq!(insights().await, "enhanced");
    assert_eq!(t.ecs_service(&state).await["enableECSManagedTags"], false);

    let tasks = t.task_arns(&state).await;
    worker.patch("enableECSManagedTags: null").await;
    environment.patch("cluster: {containerInsights: true, enhancedContainerInsights: false}").await;
    worker.ready().await;
    environment.ready().await;
    assert_eq!(insights().await, "enabled");
    assert_eq!(t.ecs_service(&state).await["enableECSManagedTags"], true);
    assert_eq!(t.task_arns(&state).await, tasks);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_threshold_and_early_success_come_and_go_with_the_spec() {
    let t = Test::start().await;
    let spec = "
        replicas: 4
        deployment:
          minimumHealthyPercent: 50
          circuitBreaker: {thresholdConfiguration: {type: COUNT, value: 1}, resetOnHealthyTask: false}
          earlySuccessCriteria: {healthyPercent: 75, sourceServiceRevisionCleanup: DEFERRED}";
    let web = t.service("web", spec).await;
    let state = web.ready().await;
    let found = configuration(&t, &state).await;
    assert_eq!(found["deploymentCircuitBreaker"]["thresholdConfiguration"], json!({"type": "COUNT", "value": 1}));
    assert_eq!(found["earlySuccessCriteria"]["healthyPercent"], 75);
    t.assert_quiet().await;

    web.set_image("example/web:2").await;
    t.serves(&web.ready().await, "example/web:2").await;

    let tasks = t.task_arns(&state).await;
    web.patch("deployment: null").await;
    let found = configuration(&t, &web.ready().await).await;
    assert_eq!(found["deploymentCircuitBreaker"]["thresholdConfiguration"]["value"], 50);
    assert_eq!(found["deploymentCircuitBreaker"]["resetOnHealthyTask"], true);
    assert_eq!(found["earlySuccessCriteria"]["enable"], false);
    assert_eq!(t.task_arns(&state).await, tasks);
    t.assert_quiet().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_lambda_hook_can_fail_a_release_and_stands_beside_a_promotion() {
    let t = Test::start().await;
    t.unrestrict().await;
    let details = json!({"suite": "smoke", "limits": [1, -2, 0.5], "strict": true});
    let hook = json!({"hookTargetArn": FUNCTION, "lifecycleStages": ["POST_SCALE_UP"], "hookDetails": details});
    let web = t.service("web", json!({"deployment": {"strategy": "BlueGreen", "lifecycleHooks": [hook]}})).await;
    let state = web.ready().await;
    let sent = configuration(&t, &state).await["lifecycleHooks"][0].take();
    assert_eq!((&sent["hookDetails"], text(&sent["roleArn"])), (&details, state.id("DeploymentRole").as_str()));
    let statements = t.role_statements(&state.resource("DeploymentRole").name).await;
    assert_shows(&json!(statements).to_string(), &["lambda:InvokeFunction", FUNCTION]);
    t.assert_quiet().await;

    t.aws.set_hook(FUNCTION, true);
    web.set_image("example/web:2").await;
    t.serves(&web.stalled("RolledBack").await, "example/web:1").await;

    t.aws.set_hook(FUNCTION, false);
    web.patch("{deployment: {promotion: Manual}, containers: [{name: web, image: 'example/web:3', ports: [{containerPort: 8080}]}]}").await;
    web.reason("AwaitingPromotion").await;
    assert_eq!(items(&configuration(&t, &state).await["lifecycleHooks"]).len(), 2);
    web.annotate("promote", "1").await;
    web.ready().await;

    web.patch("deployment: {promotion: null, lifecycleHooks: null}").await;
    assert!(items(&configuration(&t, &web.ready().await).await["lifecycleHooks"]).is_empty());
    t.finish().await;
}
