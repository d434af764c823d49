//! Secrets by name, security groups by name or tags, and values from CloudFormation.

use sandbox::aws::Stack as CloudFormationStack;

use crate::configuration::{container, rolls_once, variables};
use crate::harness::*;

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> std::collections::BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

fn put_endpoint(t: &Test, endpoint: &str) {
    t.aws.put_stack("db", CloudFormationStack { outputs: pairs([("Endpoint", endpoint)]), ..Default::default() });
}

fn with_endpoint() -> Value {
    with_output("HOST", "{stack: db, key: Endpoint}")
}

fn with_output(variable: &str, output: &str) -> Value {
    container(json!({"env": [{"name": variable, "valueFrom": {"stackOutput": output.into_value()}}]}))
}

async fn tagged_group(t: &Test, name: &str, role: &str) -> String {
    let id = t.create_security_group(&t.default_vpc().await, name).await;
    t.foreign_call("ec2", "CreateTags", json!({"Resources": [id], "Tags": [{"Key": "role", "Value": role}]})).await;
    id
}

async fn groups(t: &Test, state: &State) -> Vec<Value> {
    items(&t.ecs_service(state).await["networkConfiguration"]["awsvpcConfiguration"]["securityGroups"]).to_vec()
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_reference_reaches_the_tasks() {
    let t = Test::start().await;
    t.unrestrict().await;
    let subnets = t.subnets_of(&t.default_vpc().await).await;
    let (named, tagged) = (tagged_group(&t, "db-clients", "db").await, tagged_group(&t, "one", "cache").await);
    let exported = tagged_group(&t, "two", "environment").await;
    t.create_aws_secret("shop/db-replica", json!({"password": "other"})).await;
    t.create_aws_secret("shop/db", json!({"password": "by name"})).await;
    let api_key = t.create_aws_secret("generated", json!({"key": "by output"})).await;
    let role = t.create_task_role("shop-TaskRole-1A").await;
    let outputs = pairs([("Table", "orders"), ("Key", text(&api_key["ARN"]))]);
    let addons = t.aws.put_stack("shop-Addons-1A", CloudFormationStack { outputs, ..Default::default() });
    let stack = CloudFormationStack {
        outputs: pairs([("Subnets", &subnets[..2].join(","))]),
        exports: pairs([("shop-Group", &exported), ("shop:Host", "db.internal"), ("shop-Files", "fs-12345678")]),
        resources: pairs([("Addons", &addons), ("TaskRole", "shop-TaskRole-1A"), ("Bucket", "shop-bucket")]),
    };
    t.aws.put_stack("shop", stack);

    let spec = "
        taskRole: {arnFrom: {stackOutput: {stack: shop, resource: TaskRole}}}
        network:
          subnetsFrom: {stackOutput: {stack: shop, key: Subnets}}
          securityGroups: [{name: db-clients}, {tags: {role: cache}}, {stackOutput: {export: shop-Group}}]
        volumes: [{name: files, efsVolumeConfiguration: {fileSystemIdFrom: {stackOutput: {export: shop-Files}}}}]
        containers:
          - name: worker
            image: example/worker:1
            env:
              - {name: HOST, valueFrom: {stackOutput: {export: 'shop:Host'}}}
              - {name: BUCKET, valueFrom: {stackOutput: {stack: shop, resource: Bucket}}}
              - {name: TABLE, valueFrom: {stackOutput: {stack: shop, nestedStack: Addons, key: Table}}}
              - {name: PASSWORD, valueFrom: {awsSecret: {name: shop/db, key: password}}}
              - name: KEY
                valueFrom: {awsSecret: {stackOutput: {stack: shop, nestedStack: Addons, key: Key}, key: key}}";
    let state = t.worker("worker", spec).await.ready().await;

    let expected = json!({"HOST": "db.internal", "BUCKET": "shop-bucket", "TABLE": "orders", "PASSWORD": "by name", "KEY": "by output"});
    assert_eq!(variables(&t, &state).await, expected);
    let attached = groups(&t, &state).await;
    assert!([named, tagged, exported].iter().all(|id| attached.contains(&json!(id))), "{attached:?}");
    assert_eq!(t.task_subnets(&state).await.len(), 2);
    let definition = t.task_definition(&state).await;
    assert_eq!(definition["taskRoleArn"], role);
    assert_eq!(definition["volumes"][0]["efsVolumeConfiguration"]["fileSystemId"], "fs-12345678");
    t.assert_quiet().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_changed_value_rolls_the_tasks_once_and_a_pasted_one_not_at_all() {
    let t = Test::start().await;
    t.unrestrict().await;
    put_endpoint(&t, "one");
    let worker = t.worker("worker", container("env: [{name: HOST, value: one}]")).await;
    worker.ready().await;

    let mark = t.settle().await;
    worker.patch(with_endpoint()).await;
    worker.ready().await;
    t.assert_no_aws_writes_since(&mark);

    let state = rolls_once(&t, &worker, async { put_endpoint(&t, "two") }).await;
    assert_eq!(variables(&t, &state).await["HOST"], "two");

    worker.annotate("rollback-to", "2").await;
    let state = worker.reason("Pinned").await;
    assert_eq!(variables(&t, &state).await["HOST"], "one");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_missing_ambiguous_or_unreadable_reference_takes_nothing_from_what_runs() {
    let t = Test::start().await;
    t.unrestrict().await;
    put_endpoint(&t, "one");
    let group = tagged_group(&t, "one", "cache").await;
    let worker = t.worker("worker", with_endpoint()).await;
    worker.patch("{replicas: 1, network: {securityGroups: [{tags: {role: cache}}]}}").await;
    let before = worker.ready().await;
    let mark = t.settle().await;

    t.aws.delete_stack("db");
    let state = worker.stalled("UnresolvedReference").await;
    assert!(state.mentions("env[0].valueFrom.stackOutput: the output Endpoint of the stack db does not exist"));
    put_endpoint(&t, "one");
    worker.ready().await;

    t.aws.deny("cloudformation:*");
    t.restart_operator().await;
    worker.stalled("AccessDenied").await;
    t.aws.allow("cloudformation:*");
    worker.ready().await;

    let second = tagged_group(&t, "two", "cache").await;
    let why = r#"securityGroups[0]: the security group with the tags {"role": "cache"} is ambiguous: 2 groups"#;
    assert!(worker.stalled("UnresolvedReference").await.mentions(why));
    t.assert_no_aws_writes_since(&mark);

    // A new revision waits, but the count does not.
    worker.set_image("example/worker:2").await;
    worker.patch("replicas: 2").await;
    let state = worker.wait_for("two tasks", |it| it["status"]["readyReplicas"] == 2).await;
    assert!(state.is("Available") && state.task_definition_arn() == before.task_definition_arn());
    assert!(groups(&t, &state).await.contains(&json!(group)));

    t.foreign_call("ec2", "DeleteSecurityGroup", json!({"GroupId": second})).await;
    t.serves(&worker.ready().await, "example/worker:2").await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_stack_needs_a_grant_before_it_is_read_and_what_it_names_another() {
    let t = Test::start().await;
    let (allowed, other) = (tagged_group(&t, "allowed", "a").await, tagged_group(&t, "other", "b").await);
    let put_group =
        |id| t.aws.put_stack("db", CloudFormationStack { outputs: pairs([("Group", id)]), ..Default::default() });
    put_group(&allowed);
    let worker = t.worker("worker", "network: {securityGroups: [{stackOutput: {stack: db, key: Group}}]}").await;
    assert!(worker.stalled("PolicyDenied").await.mentions(":stack/db"));
    assert!(t.aws.calls().service("cloudformation").is_empty());

    let arns = ["arn:aws:cloudformation:*:*:stack/db".to_owned(), format!("arn:aws:ec2:*:*:security-group/{allowed}")];
    t.environment("default", json!({"policy": {"grants": [{"arns": arns}]}})).await;
    worker.ready().await;

    let mark = t.settle().await;
    put_group(&other);
    let state = worker.stalled("PolicyDenied").await;
    assert!(state.mentions("spec.network.securityGroups[0]") && state.mentions(&other));
    t.assert_no_aws_writes_since(&mark);
    put_group("vpc-12345");
    assert!(worker.stalled("UnresolvedReference").await.mentions("does not have the form"));
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_fleets_references_are_read_together() {
    let t = Test::start().await;
    t.unrestrict().await;
    let mut workers = Vec::new();
    for number in 0..10 {
        let name = format!("db{number}");
        let (outputs, exports) = (pairs([("Endpoint", "host")]), pairs([(&name, "port")]));
        t.aws.put_stack(&name, CloudFormationStack { outputs, exports, ..Default::default() });
        t.create_aws_secret(&name, json!({})).await;
        tagged_group(&t, &name, &name).await;
    }
    for name in (0..10).map(|number| format!("db{number}")) {
        let mut spec = container(json!({"env": [
            {"name": "A", "valueFrom": {"stackOutput": {"stack": name, "key": "Endpoint"}}},
            {"name": "B", "valueFrom": {"stackOutput": {"export": name}}},
            {"name": "C", "valueFrom": {"awsSecret": {"name": name}}},
        ]}));
        spec["network"] = json!({"securityGroups": [{"tags": {"role": name}}]});
        workers.push(t.worker(&name, spec).await);
    }
    for worker in &workers {
        worker.ready().await;
    }
    let mark = t.settle().await;
    t.drift_checks(3).await;
    // The operator also lists its own secrets.
    for (action, about) in [("DescribeStacks", ""), ("ListExports", ""), ("ListSecrets", "db0")] {
        let count = t.calls_since(&mark).action(action).mentioning(about).len();
        assert!((2..=4).contains(&count), "{count} of {action}");
    }
    assert!(t.calls_since(&mark).action("DescribeSecret").is_empty());
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn plan_shows_what_a_reference_stands_for() {
    let t = Test::start().await;
    t.unrestrict().await;
    put_endpoint(&t, "one");
    t.worker("worker", with_endpoint()).await.ready().await;
    t.kill_operators();
    put_endpoint(&t, "two");

    let plan = t.run_plan("", &[Test::worker_manifest("worker", with_endpoint())]).await.success();

    assert_shows(&plan, &[r#"the output Endpoint of the stack db is "two""#, "Its tasks will restart"]);
    t.start_operator().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_cron_jobs_jobs_run_with_its_references() {
    let t = Test::start().await;
    t.unrestrict().await;
    put_endpoint(&t, "one");
    let spec = json!({"schedule": "*/5 * * * *", "jobTemplate": {"spec": with_endpoint()}});
    let cron_job = t.cron_job("report", spec).await;

    cron_job.wait_for("a job to succeed", |it| it["status"]["lastSuccessfulTime"].is_string()).await;

    assert_eq!(t.aws.calls().action("RegisterTaskDefinition").mentioning(r#""one""#).len(), 1);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn one_update_of_a_stack_rolls_the_tasks_once_however_its_values_are_read() {
    let t = Test::start().await;
    t.unrestrict().await;
    let put = |value: &str| {
        let values = || pairs([("Value", value)]);
        t.aws.put_stack("db", CloudFormationStack { outputs: values(), exports: values(), resources: values() });
    };
    put("one");
    let worker = t.worker("worker", with_output("A", "{stack: db, key: Value}")).await;
    worker.ready().await;
    // Each kind of reference is first read at another time, and so is swept at another.
    let mut spec = with_output("A", "{stack: db, key: Value}");
    for (name, output) in [("B", "{export: Value}"), ("C", "{stack: db, resource: Value}")] {
        tokio::time::sleep(std::time::Duration::from_secs(70)).await;
        let variable = with_output(name, output)["containers"][0]["env"][0].take();
        spec["containers"][0]["env"].as_array_mut().unwrap().push(variable);
        worker.patch(spec.clone()).await;
        worker.ready().await;
    }

    let state = rolls_once(&t, &worker, async { put("two") }).await;
    assert_eq!(variables(&t, &state).await, json!({"A": "two", "B": "two", "C": "two"}));

    // An edit that follows an update takes the new values along.
    spec["containers"][0]["image"] = "example/worker:2".into();
    let edit = async {
        put("three");
        worker.patch(spec).await;
    };
    assert_eq!(variables(&t, &rolls_once(&t, &worker, edit).await).await["C"], "three");
    t.finish().await;
}
