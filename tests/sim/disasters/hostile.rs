//! A hostile or huge spec gets a clear refusal or the right result, and holds nobody else up.

use itertools::Itertools;

use crate::harness::*;

/// What would end a string, widen a pattern or be expanded, in JSON, IAM, XML, a URL or a shell.
const LATIN: &str = r#""}],"Resource":"*"} ' \ * ? ${aws:userid} $(id) %22 <a>&amp; é"#;

fn nasty() -> String {
    format!("{LATIN} ☃ 🦀 \u{202e}\n")
}

/// Ten containers, which share the variables out.
fn crowded(variables: usize) -> Value {
    let containers = (0..10).map(|index| {
        let plain = (0..variables / 10).map(|n| json!({"name": format!("V{n}"), "value": "x"}));
        let env = plain.chain([json!({"name": nasty(), "value": nasty()})]).collect_vec();
        json!({
            "name": format!("c{index}"), "image": "example/worker:1", "env": env,
            "args": [nasty()], "workingDir": nasty(), "dockerLabels": {"label": nasty()},
        })
    });
    json!({"containers": containers.collect_vec()})
}

/// JSON pointers to each string in `value`.
fn strings(pointer: String, value: &Value) -> Vec<String> {
    match value {
        Value::String(_) => vec![pointer],
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(at, it)| strings(format!("{pointer}/{at}"), it)).collect()
        }
        Value::Object(fields) => fields.iter().flat_map(|(key, it)| strings(format!("{pointer}/{key}"), it)).collect(),
        _ => Vec::new(),
    }
}

async fn refusal(t: &Test, spec: Value) -> String {
    t.refusal_of(Test::service_manifest("refused", spec)).await
}

#[tokio::test(start_paused = true)]
async fn names_and_sizes_that_cannot_work_are_refused_while_others_carry_on() {
    let t = Test::start().await;
    t.unrestrict().await;
    let bystander = t.worker("bystander", "").await;
    let state = bystander.ready().await;
    let (mark, earlier) = (t.settle().await, bystander.history().len());

    let names = "
        containers:
          - name: web
            image: example/web:1
            ports: [{name: http, containerPort: 8080}]
            env:
              - {name: A, valueFrom: {awsSecret: {arn: 'arn:aws:secretsmanager:us-east-1:111111111111:secret:a'}}}
              - {name: B, valueFrom: {awsParameter: {name: /b}}}
            envFrom: [{configMapRef: {name: c, optional: true}}]
            environmentFiles: [{value: 'arn:aws:s3:::d/d.env'}]
            repositoryCredentials: {credentialsParameter: 'arn:aws:secretsmanager:us-east-1:111111111111:secret:e'}
        volumes: [{name: f, efsVolumeConfiguration: {fileSystemId: fs-0f}}]
        routes: [{name: g, port: http, loadBalancer: public, hosts: [h.example.com], paths: [/i], healthCheck: {path: /j}}]
        network: {securityGroupIds: [sg-0a], allowFrom: [{cidr: 10.0.0.0/8}]}
        taskRole:
          policyArns: ['arn:aws:iam::aws:policy/K']
          statements: [{actions: ['s3:GetObject'], resources: ['arn:aws:s3:::l']}]
        logs: {groupName: m, streamPrefix: o}
        deployment: {preDeploy: [{name: p, container: web}]}
        tags: {team: q}"
        .into_value();
    // A variable may be called anything.
    let is_free = |pointer: &String| pointer.ends_with("env/0/name") || pointer.ends_with("env/1/name");
    for pointer in strings(String::new(), &names).into_iter().filter(|it| !is_free(it)) {
        let mut spec = names.clone();
        let string = spec.pointer_mut(&pointer).unwrap();
        *string = format!("{}{}", text(string), nasty()).into();
        let (message, field) = (refusal(&t, spec).await, pointer.split('/').nth(1).unwrap());
        assert!(message.contains(&format!("spec.{field}")), "{pointer}: {message}");
    }
    for variables in [2_400, 9_000] {
        let mut spec = crowded(variables);
        spec["routes"] = json!([]);
        let message = refusal(&t, spec).await;
        assert!(message.contains("ECS allows 65536"), "{message}");
    }

    // Services are read ten to a call, which one name that AWS refuses would fail for all.
    let odd = "-odd-";
    let refused = Fault::on("ecs", "DescribeServices").mentioning(odd);
    t.aws.inject(refused.error("InvalidParameterException", "Invalid service name."));
    let adopter = t.worker("adopter", json!({"adopt": {"serviceName": odd}})).await;
    adopter.wait_for("AWS's refusal", |it| it.mentions("Invalid service name")).await;
    let name = state.resource("Service").name;
    let shared_reads = || t.calls_since(&mark).mentioning(odd).mentioning(&name).len();
    t.eventually("reads of both services at once", async || shared_reads() >= 3).await;

    t.assert_no_aws_writes_since(&mark);
    assert_eq!(bystander.history()[earlier..].iter().find(|it| !it.is_ready()), None);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn free_text_arrives_as_it_is_in_a_task_definition_close_to_the_limit() {
    let t = Test::start().await;
    t.unrestrict().await;
    let (resource, condition) = (format!("arn:aws:s3:::{LATIN}"), json!({"StringEquals": {"s3:prefix": LATIN}}));
    let mut spec = crowded(1_800);
    spec["taskRole"] =
        json!({"statements": [{"actions": ["s3:GetObject"], "resources": [resource], "conditions": condition}]});

    let state = t.worker("crowded", spec.clone()).await.ready().await;

    let definition = t.task_definition(&state).await;
    assert!(definition.to_string().len() > 56 * 1024, "{} bytes", definition.to_string().len());
    let sorted = |list: &Value| items(list).iter().map(|it| (it["name"].to_string(), it["value"].to_string())).sorted();
    for (given, registered) in items(&spec["containers"]).iter().zip_eq(items(&definition["containerDefinitions"])) {
        itertools::assert_equal(sorted(&given["env"]), sorted(&registered["environment"]));
        for (ours, theirs) in
            [("args", "command"), ("workingDir", "workingDirectory"), ("dockerLabels", "dockerLabels")]
        {
            assert_eq!(given[ours], registered[theirs]);
        }
    }
    let statement =
        json!({"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": [resource], "Condition": condition});
    assert_eq!(t.role_statements(&state.resource("TaskRole").name).await, [statement]);

    // It is also read back as it was written, from AWS and from its revision.
    let mark = t.settle().await;
    t.restart_operator().await;
    t.drift_checks(2).await;
    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}
