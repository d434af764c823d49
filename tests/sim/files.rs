//! ConfigMaps and Secrets as files.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use data_encoding::BASE64;
use tokio::time::sleep;

use crate::configuration::{assert_nothing_revealed, rolls_once, variables_of};
use crate::harness::*;

/// By path in the task's volumes, the mode and the contents.
type Files = BTreeMap<String, (u32, Vec<u8>)>;

const SPEC: &str = "
    volumes:
      - {name: conf, configMap: {name: conf}}
      - {name: tls, secret: {secretName: tls, defaultMode: 256, items: [{key: key, path: private/it's $HOME.pem}]}}
    containers:
      - name: worker
        image: example/distroless:1
        volumeMounts: [{name: conf, mountPath: /etc/app}, {name: tls, mountPath: /run/tls}]";
const KEY_PATH: &str = "tls/private/it's $HOME.pem";

/// Runs the command of the container that writes them, with a folder in place of its volumes.
async fn files(t: &Test, state: &State) -> Files {
    let definition = t.task_definition(state).await;
    let containers = items(&definition["containerDefinitions"]);
    let writer = containers.iter().find(|it| it["name"] == "ecs-operator-files").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut words = items(&writer["entryPoint"]).iter().chain(items(&writer["command"])).map(text);
    let mut command = Command::new(words.next().unwrap());
    command.args(words.map(|word| word.strip_prefix("/files/").unwrap_or(word))).current_dir(folder.path());
    for (name, value) in variables_of(t, writer).await.as_object().unwrap() {
        command.env(name, text(value));
    }
    assert!(command.status().unwrap().success());

    let entries = walkdir::WalkDir::new(folder.path()).into_iter().map(Result::unwrap);
    let file = |entry: walkdir::DirEntry| {
        let path = entry.path().strip_prefix(folder.path()).unwrap().to_str().unwrap().to_owned();
        (path, (entry.metadata().unwrap().permissions().mode() & 0o777, std::fs::read(entry.path()).unwrap()))
    };
    entries.filter(|entry| entry.file_type().is_file()).map(file).collect()
}

fn object(kind: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

#[tokio::test(start_paused = true)]
async fn any_bytes_arrive_unchanged_before_a_container_starts() {
    let t = Test::setup().values("readSecrets: true").start().await;
    let (every_byte, odd) = (Vec::from_iter(0..=255), "a\r\n\t'\"$(id) `id` \\n é\n\n");
    let fields = json!({"data": {"odd": odd, ".empty": ""}, "binaryData": {"blob": BASE64.encode(&every_byte)}});
    t.apply(object("ConfigMap", "conf", fields)).await;
    let key = [b"hunter2".as_slice(), &every_byte].concat();
    t.apply(object("Secret", "tls", json!({"data": {"key": BASE64.encode(&key), "unused": "eA=="}}))).await;
    let worker = t.worker("worker", SPEC).await;
    let state = worker.ready().await;

    let expected = [
        ("conf/.empty", 0o644, Vec::new()),
        ("conf/blob", 0o644, every_byte),
        ("conf/odd", 0o644, odd.into()),
        (KEY_PATH, 0o400, key.clone()),
    ];
    assert_eq!(files(&t, &state).await, expected.map(|(path, mode, bytes)| (path.to_owned(), (mode, bytes))).into());

    let definition = t.task_definition(&state).await;
    let own = items(&definition["containerDefinitions"]).iter().find(|it| it["name"] == "worker").unwrap();
    assert_eq!(own["dependsOn"], json!([{"containerName": "ecs-operator-files", "condition": "SUCCESS"}]));
    assert!(items(&own["mountPoints"]).iter().all(|mount| mount["readOnly"] == true));
    assert!(items(&own["entryPoint"]).is_empty() && items(&own["secrets"]).is_empty());
    let stored = json!([definition, t.api_server().objects("controllerrevisions")]).to_string();
    assert!(!stored.contains(&BASE64.encode(&key)[..12]));
    assert_nothing_revealed(&t, &worker).await;
    t.assert_quiet().await;
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_rolls_the_tasks_once_and_a_rollback_restores_the_files() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.config_map("conf", "app.conf: one").await;
    t.secret("tls", "key: hunter1").await;
    let worker = t.worker("worker", SPEC).await;

    let state = rolls_once(&t, &worker, t.config_map("conf", "app.conf: two")).await;
    assert_eq!(files(&t, &state).await["conf/app.conf"].1, b"two");
    let state = rolls_once(&t, &worker, t.secret("tls", "key: hunter2")).await;
    let good = files(&t, &state).await;
    assert_eq!(good[KEY_PATH].1, b"hunter2");

    t.kill_operators();
    t.aws.set_image("example/broken:1", Behaviour::Exit(1));
    t.config_map("conf", "app.conf: three").await;
    t.secret("tls", "key: hunter3").await;
    worker.patch(SPEC.replace("distroless", "broken")).await;
    t.start_operator().await;
    let state = worker.stalled("RolledBack").await;
    assert_eq!(files(&t, &state).await, good);

    worker.annotate("rollback-to", "1").await;
    assert_eq!(files(&t, &worker.reason("Pinned").await).await["conf/app.conf"].1, b"one");
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_apply_of_several_objects_rolls_the_tasks_once() {
    let t = Test::setup().values("readSecrets: true").start().await;
    t.config_map("conf", "app.conf: one").await;
    t.secret("tls", "key: hunter1").await;
    let worker = t.worker("worker", SPEC).await;

    let apply = async {
        t.config_map("conf", "app.conf: two").await;
        sleep(Duration::from_secs(2)).await;
        t.secret("tls", "key: hunter2").await;
        sleep(Duration::from_secs(2)).await;
        worker.patch(SPEC.replace("distroless:1", "distroless:2")).await;
    };
    let files = files(&t, &rolls_once(&t, &worker, apply).await).await;

    assert_eq!([&files["conf/app.conf"].1, &files[KEY_PATH].1], [b"two".as_slice(), b"hunter2"]);
    t.finish().await;
}

#[tokio::test(start_paused = true)]
async fn files_that_are_missing_or_too_large_leave_the_tasks_alone() {
    let t = Test::setup().values("readSecrets: true").start().await;
    let most = "x".repeat(32 * 1024);
    t.config_map("conf", json!({"big": most})).await;
    t.secret("tls", json!({"key": most})).await;
    let worker = t.worker("worker", SPEC).await;
    let state = worker.ready().await;
    assert!(files(&t, &state).await.values().all(|(_, bytes)| bytes == most.as_bytes()));
    let mark = t.settle().await;

    t.secret("tls", "other: x").await;
    assert!(worker.stalled("ConfigNotFound").await.mentions(r#"spec.volumes[1].secret: Secret tls has no key "key""#));
    t.config_map("conf", json!({"big": most, "more": "x"})).await;
    assert!(worker.stalled("InvalidSpec").await.mentions("exceed the 32768 bytes"));

    t.assert_no_aws_writes_since(&mark);
    t.finish().await;
}
