//! Finding and reading manifests.

use std::path::Path;

use super::*;

fn fixture(path: &str, environment: &str) -> Result<Imported, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures");
    import_paths(&[root.join(path)], &Options { environment: environment.into(), application: None, ..options() })
}

#[test]
fn any_part_of_an_application_brings_its_name_and_environment() {
    let all = "shop-prod admin mailer orders report web";
    let cases =
        [("", all), ("copilot", all), ("copilot/web", "shop-prod web"), ("copilot/web/manifest.yml", "shop-prod web")];
    for (path, names) in cases {
        let imported = fixture(path, "prod").unwrap();
        assert!(imported.specs.as_object().unwrap().keys().eq(names.split(' ')), "{path}");
        assert_eq!(imported.at("/shop-prod/cluster/containerInsights"), true, "{path}");
    }
}

#[test]
fn every_key_of_the_fixture_is_known() {
    let imported = fixture("copilot", "prod").unwrap();
    let unread = imported.notes.iter().find(|note| note.contains("no such key") || note.contains("no effect"));
    assert_eq!(unread, None);
    imported.assert_note("admin: type: a Request-Driven Web Service runs on App Runner");
    imported.assert_note("web: spec.containers[0].image: <WEB_IMAGE> is the image; `aws ecs describe-task-definition");
}

#[test]
fn an_unknown_environment_or_application_is_refused() {
    assert!(fixture("copilot", "prd").err().unwrap().ends_with("one of prod, test"));

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("manifest.yml"), WEB).unwrap();
    let error = import_paths(&[folder.path().into()], &Options { application: None, ..options() }).err().unwrap();
    assert!(error.contains("--copilot-app"), "{error}");
}

#[test]
fn addon_outputs_become_what_copilot_makes_of_them() {
    let imported = fixture("copilot/orders", "prod").unwrap();
    let output = |key| json!({"stackOutput": {"stack": "shop-prod-orders", "nestedStack": "AddonsStack", "key": key}});
    let variable = |name| imported.variable("/orders/containers/0", name);
    assert_eq!(variable("ORDERS_TABLE_NAME"), output("OrdersTableName"));
    assert_eq!(variable("SIGNING_KEY"), json!({"awsSecret": output("SigningKey")}));
    assert_eq!(variable("TABLE_ACCESS_POLICY"), Value::Null);
    assert_eq!(variable("CACHE_SECURITY_GROUP"), output("CacheSecurityGroup"));
    assert_eq!(imported.at("/orders/network/securityGroups/1"), output("CacheSecurityGroup"));
    assert_eq!(imported.at("/orders/taskRole/arnFrom/stackOutput/resource"), "TaskRole");

    for (key, name) in [("MyDDBTableName", "MY_DDB_TABLE_NAME"), ("s3Bucket", "S3_BUCKET"), ("dbARN", "DB_ARN")] {
        assert_eq!(crate::import::copilot::addons::variable_name(key), name);
    }
}

#[test]
fn overrides_merge_maps_and_replace_the_rest() {
    let cases = [
        ("cpu: 512\nenvironments: {prod: {cpu: 1024}, test: {cpu: 2048}}", "cpu", "1024"),
        ("cpu: 512\nenvironments: {prod: {cpu: }}", "cpu", "512"),
        ("command: [a, b]\nenvironments: {prod: {command: []}}", "containers/0/args", "null"),
        ("environments: {prod: {image: {build: .}}}", "containers/0/image", "<API_IMAGE>"),
        ("count: {range: 1-3}\nenvironments: {prod: {count: {cpu_percentage: 50}}}", "autoscaling/maxReplicas", "3"),
        ("count: {range: 1-3}\nenvironments: {prod: {count: {spot: 2}}}", "autoscaling", "null"),
        ("count: {spot: 2}\nenvironments: {prod: {count: {range: 1-3}}}", "capacityProviderStrategy", "null"),
        (
            "secrets: {A: {secretsmanager: a}}\nenvironments: {prod: {secrets: {A: {from_cfn: b}}}}",
            "containers/0/env/4/valueFrom",
            "{awsSecret: {stackOutput: {export: b}}}",
        ),
        ("environments: {test: &big {cpu: 512, memory: 1024}, prod: {<<: *big, memory: 2048}}", "memory", "2048"),
    ];
    check(BACKEND, "api", &cases);
}

#[test]
fn variables_are_substituted() {
    let cases = [
        (
            r"command: ['${TAG}', '${COPILOT_ENVIRONMENT_NAME}', '\${TAG}', '$TAG']",
            "containers/0/args",
            "['7', prod, '${TAG}', $TAG]",
        ),
        ("command: ['a-${UNSET}']", "containers/0/args", "['a-${UNSET}']"),
        ("network: {vpc: {security_groups: '${GROUPS}'}}", "network/securityGroupIds", "[sg-1, sg-2]"),
        ("variables: {A: '${GROUPS}'}", "containers/0/env/4/value", r#"'["sg-1","sg-2"]'"#),
    ];
    check(BACKEND, "api", &cases);
    import(BACKEND, "command: ${UNSET}").assert_note("command: ${UNSET} is not set");
}

#[test]
fn what_is_not_carried_is_noted_with_its_line() {
    let cases = [
        (BACKEND, "memroy: 1024", "memroy: Copilot has no such key here, and ignores it; did you mean memory?"),
        (BACKEND, "\nmemroy: 1024", "0.yml:5)"),
        (BACKEND, "sidecars: {a: {image: a, helthcheck: {}}}", "did you mean healthcheck?"),
        (BACKEND, "http: {path: /, additional_rules: [{pth: a}]}", "http.additional_rules[0].pth"),
        (BACKEND, "http: {path: /, hosted_zone: Z1}", "http.hosted_zone: it has no effect"),
        (BACKEND, "nlb: {port: 80}", "nlb: Copilot has no such key here"),
        (BACKEND, "deployment: {rollback_alarms: {cpu_utilization: 70}}", "watches Copilot's service"),
        (BACKEND, "environments: {prd: {cpu: 512}}", "overrides for prd but not for prod"),
        (JOB, "on: {schedule: none}\nexec: true", "exec: Copilot does not apply it to a job"),
        (ENVIRONMENT, "cdn: {terminate_tls: true}", "cdn: the operator makes no CloudFront distribution"),
        (ENVIRONMENT, "http: {public: {ingress: {cdn: true}}}", "admits more than CloudFront"),
        ("name: site\ntype: Static Site\n", "files: [{source: dist}]", "site: type: a Static Site"),
    ];
    for (start, rest, note) in cases {
        import(start, rest).assert_note(note);
    }
}

#[test]
fn a_bad_value_is_an_error_that_names_its_field() {
    let cases = [
        (BACKEND, "cpu: lots", "0.yml:4:1: cpu: \"lots\" is not a whole number"),
        (BACKEND, "cpu: ${UNSET}", "cpu: \"${UNSET}\" has a variable"),
        (BACKEND, "cpu: 256\ncpu: 512", "cpu: this key is repeated"),
        (BACKEND, "count: {range: 3}", "count.range: \"3\" is not a range"),
        (BACKEND, "count: {cpu_percentage: 50}", "count.range: it is missing"),
        (BACKEND, "network: private", "network: write a map"),
        (BACKEND, "variables: [A=1]", "variables: write a map"),
        (BACKEND, "variables: {A: !Ref B}", "variables.A: write a single value"),
        (BACKEND, "command: echo 'a", "command: \"echo 'a\" is not a list, or a command line"),
        (BACKEND, "http: {target_container: proxy}", "\"proxy\" is not one of the containers, which are api"),
        (BACKEND, "platform: linux/mips", "platform: \"mips\" is not one of"),
        (WEB, "nlb: {port: 70000/tcp}", "nlb.port: \"70000/tcp\" is not a port"),
        (WORKER, "count: {range: 1-2, queue_delay: {acceptable_latency: 1s, msg_processing_time: 0s}}", "above zero"),
        (JOB, "", "on.schedule: it is missing"),
        (JOB, "on: {schedule: '@every 30s'}", "on.schedule: \"@every 30s\" is not"),
        ("name: a\n", "type: Lambda", "type: \"Lambda\" is not one of"),
        ("services:\n", "  web: {image: web}", "it is not a Copilot manifest"),
    ];
    for (start, rest, expected) in cases {
        let error = try_import(&[(start, rest)]).err().unwrap_or_default();
        assert!(error.contains(expected), "{rest}: {error}");
    }
}
