//! The manifests and the tables in `README.md` and `docs/`.

use std::fs;

use itertools::Itertools;
use regex::Regex;
use sandbox::aws::REGION;
use sandbox::tools;

use crate::harness::*;

fn read(path: &str) -> String {
    fs::read_to_string(tools::repository().join(path)).unwrap()
}

/// Each page's name and text.
fn pages() -> Vec<(String, String)> {
    let docs = fs::read_dir(tools::repository().join("docs")).unwrap();
    let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let names = docs.filter(|name| name.ends_with(".md")).sorted().chain(["README.md".into()]);
    names.map(|name| (name.clone(), read(&name))).collect()
}

/// The documents in a page's YAML blocks.
fn documents(page: &str) -> Vec<Value> {
    let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let parse =
        |block| serde_saphyr::from_multiple::<Value>(block).unwrap_or_else(|error| panic!("{error} in {block}"));
    blocks.flat_map(parse).filter(|document| !document.is_null()).collect()
}

/// Makes what the docs name in AWS, and returns each placeholder with its real value.
async fn create_what_is_named(t: &Test) -> Vec<(&'static str, String)> {
    let vpc = t.default_vpc().await;
    let private = json!({"Resources": t.subnets_of(&vpc).await[..2], "Tags": [{"Key": "tier", "Value": "private"}]});
    t.call("ec2", "CreateTags", private).await;
    t.put_parameter("/shop/token", "token").await;
    vec![
        ("arn:aws:acm:eu-west-1:123456789012:certificate/…", t.create_certificate("*.example.com").await),
        ("Z0123456789ABCDEFGHIJ", t.create_hosted_zone("example.com").await),
        ("vpc-0123456789abcdef0", vpc),
        ("123456789012", t.aws.account_id().into()),
        ("eu-west-1", REGION.into()),
    ]
}

#[tokio::test(start_paused = true)]
async fn every_whole_manifest_becomes_ready() {
    let t = Test::start().await;
    let replacements = create_what_is_named(&t).await;
    let mut applied = 0;

    for (name, page) in pages() {
        let page = replacements.iter().fold(page, |page, (placeholder, real)| page.replace(placeholder, real));
        let mut objects = Vec::new();
        for manifest in documents(&page).into_iter().filter(|it| it["kind"].is_string()) {
            let is_ours = text(&manifest["apiVersion"]).starts_with(GROUP);
            let object = t.try_apply(manifest).await.unwrap_or_else(|refusal| panic!("{name}: {refusal}"));
            objects.extend(is_ours.then_some(object));
        }
        for object in &objects {
            object.ready().await;
        }
        // The next page may use the same names and routes.
        for object in objects.iter().rev() {
            object.delete().await;
        }
        applied += objects.len();
    }

    assert!(applied >= 4, "only {applied} manifests were found");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn every_fragment_fits_the_spec_of_one_of_the_kinds() {
    let t = Test::setup().without_operator().start().await;
    let chart_values = read("charts/ecs-operator/values.yaml").into_value();
    let is_for_another_tool = |document: &Value| {
        let mut keys = document.as_object().into_iter().flatten().map(|(key, _)| key);
        document.get("components").is_some() || keys.all(|key| chart_values.get(key).is_some())
    };
    let mut checked = 0;

    for (page_name, page) in pages() {
        for fragment in documents(&page).iter().filter(|it| it["kind"].is_null() && !is_for_another_tool(it)) {
            let (spec, name) = (fragment.get("spec").unwrap_or(fragment), format!("fragment-{checked}"));
            let service = Test::service_manifest(&name, spec.clone());
            let mut environment = json!({"apiVersion": service["apiVersion"], "kind": "EcsEnvironment", "spec": spec});
            environment["metadata"] = json!({"name": name});
            if let (Err(as_service), Err(as_environment)) = (t.try_apply(service).await, t.try_apply(environment).await)
            {
                panic!("{page_name}: {fragment}\nas a service: {as_service}\nas an environment: {as_environment}");
            }
            checked += 1;
        }
    }

    assert!(checked >= 8, "only {checked} fragments were found");
    t.finish().await;
}

#[test]
fn every_reason_is_explained() {
    let (page, variant) = (read("docs/troubleshooting.md"), Regex::new(r"(?m)^    (\w+),$").unwrap());
    let explained = page.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next()).join("");
    for (path, name) in [("src/api/status.rs", "Reason"), ("src/rollout/diagnosis/mod.rs", "Cause")] {
        let source = read(path);
        let body = source.split(&format!("pub enum {name} {{")).nth(1).unwrap().split("\n}").next().unwrap();
        let reasons = variant.captures_iter(body).map(|found| found[1].to_owned()).collect_vec();
        assert!(reasons.len() > 10, "{name} has only {reasons:?}");
        let missing = reasons.iter().filter(|reason| !explained.contains(&format!("`{reason}`"))).collect_vec();
        assert!(missing.is_empty(), "docs/troubleshooting.md has no row for {missing:?}");
    }
}
