//! Where manifests come from, and files that cannot be read.

use std::io::Write;

use crate::run::{Folder, Outcome, piped, service, yaml};

fn valid() -> String {
    service("containers: [{name: web, image: web}]")
}

#[test]
fn folders_documents_and_lists_are_searched() {
    let list = serde_json::json!({
        "apiVersion": "v1", "kind": "List", "items": [yaml(&valid().replace("shop", "b"))],
    });
    Folder::new()
        .with("all/a.yaml", valid() + "---\n---\nkind: Deployment\napiVersion: apps/v1")
        .with("all/deep/b.json", list.to_string())
        .with("all/README.md", "a: [")
        .with("all/.git/c.yaml", "a: [")
        .run("validate all all/a.yaml")
        .exits(0)
        .prints("2 objects checked, 1 of other kinds passed over: no errors\n");
}

#[test]
fn anchors_and_merges_are_expanded() {
    let containers = "containers: [&a {name: a, image: web, essential: false}, {<<: *a, name: b}]";
    piped("validate -", service(containers)).exits(1).prints("at least one container must be essential");
}

#[test]
fn scalars_get_kubectls_types() {
    let with_value =
        |text: &str| service(&format!("containers: [{{name: a, image: a, env: [{{name: A, value: {text}}}]}}]"));
    for text in ["oN", "0-1", "-inf", "1.2.3", "500m", "1:30", "12e4567", "!!str 1"] {
        piped("validate -", with_value(text)).exits(0);
    }
    for (text, found) in [("on", "a boolean"), ("No", "a boolean"), ("Y", "a boolean"), (".5", "a fraction")] {
        piped("validate -", with_value(text)).exits(1).prints(&format!("found {found}"));
    }
    // No container has these ports, so the message shows which number was read.
    for (text, number) in [("010", 8), ("089", 89), ("0x1F", 31), ("1_000", 1000), ("2.0", 2), ("1e3", 1000)] {
        let manifest = service(&format!("containers: [{{name: a, image: a}}], routes: [{{port: {text}}}]"));
        piped("validate -", manifest).exits(1).prints(&format!("TCP port \"{number}\""));
    }
}

#[test]
fn json_values_may_follow_each_other_and_keep_their_places() {
    let first = format!("{:#}", yaml(&valid()));
    let second = r#"{"apiVersion": "ecs-operator.dev/v1", "kind": "EcsService"}"#;
    let line = first.lines().count();
    piped("validate -", format!("{first} {second}\n{second}"))
        .exits(1)
        .prints(&format!("<stdin>:{line}:4: error: apiVersion"))
        .prints(&format!("<stdin>:{}:2: error: apiVersion", line + 1))
        .prints("3 objects checked: 2 errors");
    piped("validate -", format!("{first}\n---\n{first}")).exits(0).prints("2 objects checked");
}

#[test]
fn what_is_wrong_with_json_is_named() {
    for (content, message) in [
        ("{\"a\": 1,\n}".into(), "a.json:2:1: error: not JSON: trailing comma"),
        ("{\n  // a\n}".into(), "a.json:2:3: error: not JSON: remove the comment"),
        ("[".repeat(100_000), "deeper than 64"),
        ("[".repeat(65) + &"]".repeat(65), "deeper than 64"),
    ] {
        Folder::new().with("a.json", content).run("validate a.json").exits(1).prints(message);
    }
}

#[test]
fn many_documents_may_share_a_file() {
    let others = "---\n{apiVersion: apps/v1, kind: Deployment}\n".repeat(2000);
    piped("validate -", others + &valid()).exits(0).prints("2000 of other kinds");
}

#[test]
fn a_broken_file_does_not_hide_the_others() {
    Folder::new()
        .with("a.yaml", "a: 1\n b: 2\n")
        .with("b.json", "{\n  \"a\": 1\n  \"b\": 2\n}")
        .with("c.yaml", service("containers: []"))
        .with("d.yaml", b"a: caf\xe9")
        .with("e.yaml", "a: {{ .Values.a }}")
        .run("validate . missing.yaml")
        .exits(1)
        .prints("a.yaml:2:3: error: not YAML")
        .prints("b.json:3:3: error: not JSON")
        .prints("c.yaml:5:8: error")
        .prints("d.yaml:1:7: error: not UTF-8")
        .prints("e.yaml:1:4: error: this is a template")
        .prints("missing.yaml: error");
}

#[test]
fn input_beyond_the_limits_is_refused() {
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let cases = [
        (" ".repeat((16 << 20) + 1), "larger than 16 MiB"),
        ("{\"a\":".repeat(100_000), "deeper than 64"),
        ("- ".repeat(100), "deeper than 64"),
        (format!("a0: &a0 x\n{laughs}"), "aliases expand"),
    ];
    for (content, message) in cases {
        let folder = Folder::new().with("a.yaml", content);
        folder.run("validate a.yaml").exits(1).prints(message);
        folder.run("import a.yaml").exits(1).remarks(message);
    }
}

#[test]
fn a_task_definition_and_a_namesake_are_warnings() {
    piped("validate -", r#"{"containerDefinitions": []}"#).exits(0).prints("`ecs-operator import`");
    piped("validate -", valid().repeat(2)).exits(0).prints("replaces the one of the same name at <stdin>:2:1");
}

#[test]
fn files_with_none_of_our_kinds_are_a_warning() {
    let other = "---\n{apiVersion: apps/v1, kind: Deployment}\n";
    let folder = Folder::new().with("other.yaml", other).with("web.yaml", valid());
    folder
        .run("validate other.yaml")
        .exits(0)
        .prints("other.yaml: warning: there is no EcsService, EcsJob, EcsCronJob or EcsEnvironment");
    assert_eq!(yaml(&folder.run("validate -o json other.yaml").stdout)["findings"][0]["severity"], "warning");
    piped("validate -", other).exits(0).prints("<stdin>: warning");
    folder.run("validate other.yaml web.yaml").exits(0).never_says("warning");
}

#[test]
fn no_input_is_an_error_and_no_argument_wrong_usage() {
    piped("validate -", "").exits(1).remarks("no objects");
    Folder::new().run("validate").exits(2);
    Folder::new().run("import").exits(2);
}

#[test]
fn a_closed_pipe_changes_no_outcome() {
    let definition = r#"[{"name": "web", "image": "web"}]"#.to_owned();
    for (line, input, status) in
        [("validate -", valid(), 0), ("validate -", service(""), 1), ("import -", definition, 0)]
    {
        let folder = Folder::new();
        let mut child = folder.command(line).spawn().unwrap();
        drop(child.stdout.take());
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Outcome::from(child.wait_with_output().unwrap()).exits(status).never_says("pipe");
    }
}
