//! The kinds behave in kubectl as the built-in ones do.

use itertools::Itertools;
use sandbox::Scratch;

use crate::harness::*;

#[tokio::test]
async fn scale_changes_the_count_and_nothing_else() {
    let t = Test::start().await;
    let web = t.service("web", "replicas: 1").await;
    web.ready().await;

    for count in [3, 0, 1] {
        let mark = t.settle().await;
        t.kubectl(&format!("scale ecssvc/web --replicas={count}")).await.success();

        let scaled = |s: &State| s.is_ready() && s["status"]["readyReplicas"] == count;
        let state = web.wait_for("the new count", scaled).await;
        assert_eq!(t.ecs_service(&state).await["desiredCount"], count);
        assert_eq!(t.writes_since(&mark).actions(), ["UpdateService"]);
    }
    let scale = web.api.get_scale("web").await.unwrap();
    assert_eq!(scale.status.unwrap().replicas, 1);
    t.finish().await;
}

#[tokio::test]
async fn get_shows_what_matters() {
    let t = Test::start().await;
    let web = t.service("web", "replicas: 2").await;
    let running = |s: &State| s.is_ready() && s["status"]["readyReplicas"] == 2;
    let state = web.wait_for("two ready tasks", running).await;

    let table = t.kubectl("get ecssvc").await.success();

    let (header, row) = table.lines().collect_tuple().unwrap();
    for column in ["NAME", "READY", "REASON", "URL", "AGE"] {
        assert!(header.contains(column), "{table}");
    }
    let cells = row.split_whitespace().join(" ");
    for cell in ["web True", &state.condition("Ready").reason, text(&state["status"]["url"])] {
        assert!(cells.contains(cell), "{table}");
    }
    assert!(cells.contains(" 2/2 ") || cells.contains(" 2 2 "), "{table}");
    assert_shows(&t.kubectl("get ecssvc -o wide").await.success(), &["IMAGES", "example/web:1"]);

    let both = t.kubectl("get ecs --output=name").await.success();
    assert_eq!(
        both.lines().sorted().collect_vec(),
        ["ecsenvironment.ecs-operator.dev/default", "ecsservice.ecs-operator.dev/web"]
    );
    t.kubectl("get ecsenv default").await.success();
    t.finish().await;
}

#[tokio::test]
async fn explain_describes_every_field() {
    let t = Test::setup().without_operator().start().await;

    let crds = t.kubectl("get crds --output=json").await.success();

    let crds: Value = serde_json::from_str(&crds).unwrap();
    assert_eq!(items(&crds["items"]).len(), 4);
    for crd in items(&crds["items"]) {
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        assert_eq!(undescribed(&schema["spec"], "spec"), [""; 0]);
        assert_eq!(undescribed(&schema["status"], "status"), [""; 0]);
    }
    let explain = async || t.kubectl("explain ecsservice.spec.routes").await.checked();
    let manual = t.eventually("the schema to be published", explain).await;
    assert!(manual.contains("healthCheck"), "{manual}");
    t.finish().await;
}

fn undescribed(schema: &Value, path: &str) -> Vec<String> {
    let schema = schema.get("items").unwrap_or(schema);
    let mut paths = Vec::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        paths.extend(undescribed(field, &path));
        if field.get("description").is_none() {
            paths.push(path);
        }
    }
    paths
}

#[tokio::test]
async fn kubectl_runs_it_as_a_plugin() {
    let (t, bin) = (Test::setup().without_operator().start().await, Scratch::new().unwrap());
    t.service("web", "").await;
    for name in ["kubectl-ecs", "kubectl_complete-ecs"] {
        std::os::unix::fs::symlink(t.cli_command().get_program(), bin.join(name)).unwrap();
    }
    let kubectl = async |arguments: &[&str]| {
        let mut command = t.command("kubectl").await;
        command.args(arguments).env("PATH", &*bin).envs(t.aws.env());
        sandbox::run(command, "").await.unwrap()
    };

    assert_shows(&kubectl(&["ecs", "status", "web", "-n", "default"]).await.success(), &["EcsService default/web"]);
    let help = kubectl(&["ecs", "plan", "--help"]).await.success();
    assert_shows(&help, &["Usage: kubectl ecs plan", "  kubectl ecs plan web.yaml"]);
    let misuse = kubectl(&["ecs", "status"]).await;
    assert!(misuse.code == Some(2) && misuse.stderr.contains("Usage: kubectl ecs status"), "{misuse}");

    for (typed, offered) in [
        (&["st"][..], "status\t"),
        (&["logs", "--fo"], "--follow\t"),
        (&["plan", "-o", "j"], "json\n"),
        (&["history", "w"], "web\n"),
    ] {
        let answer = kubectl(&[&["__complete", "ecs"], typed].concat()).await.success();
        assert!(answer.contains(offered), "{answer}");
    }
    t.finish().await;
}

#[tokio::test]
async fn wait_follows_a_job_whose_spec_cannot_be_changed() {
    let t = Test::start().await;
    t.aws.set_image("example/job:2", Behaviour::Exit(3));
    let job = t.job("good", "").await;
    t.job("bad", "containers: [{name: job, image: example/job:2}]").await;
    t.cron_job("nightly", "").await.ready().await;

    t.kubectl("wait ecsjob/good --for=condition=Complete --timeout=2m").await.success();
    t.kubectl("wait ecsjob/bad --for=condition=Failed --timeout=2m").await.success();

    assert_shows(&t.kubectl("get ecs").await.success(), &["Complete", "BackoffLimitExceeded", "17 4 29 2 *"]);
    for change in ["containers: [{name: job, image: example/job:3}]", "backoffLimit: 1", "cpu: 512", "containers: null"]
    {
        assert!(job.try_patch(change).await.is_err(), "{change}");
    }
    let both = t.try_apply(Test::job_manifest("both", "fromService: {name: web}")).await.err().unwrap();
    assert_shows(&both, &["either containers or fromService"]);
    assert!(t.try_apply(Test::cron_job_manifest(&"a".repeat(53), "")).await.is_err());
    job.patch("{suspend: false, ttlSecondsAfterFinished: 0}").await;
    job.gone().await;
    t.finish().await;
}
