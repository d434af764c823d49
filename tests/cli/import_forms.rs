//! The forms in which people save task definitions.

use serde_json::json;

use crate::run::{Folder, piped, yaml};

const PLAIN: &str = r#"{
  "family": "api",
  "cpu": "512",
  "memory": "1024",
  "containerDefinitions": [
    {
      "name": "api",
      "image": "api",
      "essential": true,
      "portMappings": [{"containerPort": 80, "protocol": "udp"}],
      "environment": [{"name": "VERSION", "value": "1.10"}, {"name": "SIGN", "value": "€"}]
    }
  ]
}"#;

const YAML: &str = "\
family: api
cpu: .5 vCPU
memory: 1gb
container_definitions:
  - name: api
    image: api
    essential: yes
    port_mappings: {container_port: '80', protocol: UDP}
    environment: {VERSION: 1.10, SIGN: €}
";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_spelling_gives_the_same_manifest() {
    let expected = piped("import -", PLAIN).exits(0);
    let container = &expected.spec()["containers"][0];
    assert_eq!(container["ports"], json!([{"containerPort": 80, "protocol": "UDP"}]));
    assert_eq!(container["env"][0]["value"], "1.10");

    let marked = format!("\u{feff}{PLAIN}");
    let pascal_case =
        ["family", "cpu", "container", "name", "port", "value"].iter().fold(PLAIN.to_owned(), |text, name| {
            text.replace(&format!("\"{name}"), &format!("\"{}{}", name[..1].to_uppercase(), &name[1..]))
        });
    let resource = format!(r#"{{"Type": "AWS::ECS::TaskDefinition", "Properties": {pascal_case}}}"#);
    let forms: [Vec<u8>; _] = [
        YAML.into(),
        YAML.replace('\n', "\r\n").into(),
        PLAIN.replace('\n', "\r\n").replace("  ", "\t").into(),
        PLAIN.replace('€', "\\u20ac").into(),
        PLAIN.replace("80", "\"80\"").replace("true", "\"True\"").into(),
        PLAIN.replace("\"512\"", "512").replace("\"1024\"", "\"1 GB\"").into(),
        format!("// saved\n{}", PLAIN.replace("}]\n", "},], /* last */\n")).into(),
        format!("[{PLAIN}]").into(),
        format!(r#"{{"taskDefinition": {PLAIN}, "tags": []}}"#).into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        marked.into(),
        pascal_case.into(),
        resource.into(),
    ];
    for (index, form) in forms.iter().enumerate() {
        let outcome = piped("import -", form).exits(0);
        assert_eq!(outcome.stdout, expected.stdout, "form {index}");
        assert_eq!(outcome.stderr, expected.stderr, "form {index}");
    }
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused() {
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        piped("import -", utf16(PLAIN, bytes)).exits(1).remarks("<stdin>:1:").remarks("save the file as UTF-8");
    }
}

#[test]
fn a_pasted_prompt_is_blamed_and_not_a_later_line() {
    let pasted = format!("me@laptop:~$ aws ecs describe-task-definition --task-definition api\n{PLAIN}");
    let folder = Folder::new().with("api.json", &pasted);
    folder.run("import api.json").exits(1).remarks("api.json:1:1: error: not JSON");
    folder.run("validate api.json").exits(1).prints("api.json:1:1: error: not JSON");
    piped("import -", &pasted).exits(1).remarks("line 1 is plain text");
}

#[test]
fn a_files_ending_decides_its_format() {
    let commented = format!("// saved\n{PLAIN}");
    let folder = Folder::new()
        .with("yaml.json", YAML)
        .with("json.yaml", PLAIN)
        .with("commented.yaml", &commented)
        .with("commented.json.tpl", &commented);
    folder.run("import yaml.json").exits(1).remarks("yaml.json:1:").remarks("not JSON");
    folder.run("import commented.yaml").exits(1).remarks("line 1 is plain text");
    assert_eq!(folder.run("import commented.json.tpl").exits(0).stdout, folder.run("import json.yaml").exits(0).stdout);
}

#[test]
fn comments_and_placeholders_move_no_line_and_touch_no_string() {
    let template = r#"/* Two "lines"
        of comment */ [{"name": "a", "image": {{ must_env "IMAGE" }}, // the "image
        "command": ["http://a/*b*/", ",]", "\"$c"], "colour": "red",
    }]"#;
    let spec = piped("import -", template).exits(0).remarks("colour (<stdin>:3:53)").spec();
    assert_eq!(spec["containers"][0]["image"], r#"{{ must_env "IMAGE" }}"#);
    assert_eq!(spec["containers"][0]["args"], json!(["http://a/*b*/", ",]", "\"$c"]));
    piped("import -", format!("{PLAIN}\n/* never closed")).exits(1).remarks("<stdin>:15:1: error: not JSON");
}

#[test]
fn an_unquoted_value_keeps_its_spelling() {
    let spellings = ["on", "0123", "1e3", "1.10", "0x1F", "12e4567"];
    let list = format!("- {{name: €, image: a, command: &all [{}], entryPoint: *all}}", spellings.join(", "));
    let container = &piped("import -", list).exits(0).spec()["containers"][0];
    assert_eq!([&container["command"], &container["args"]], [&json!(spellings); 2]);
}

#[test]
fn a_bare_container_list_is_one_task() {
    let list = "[{name: Main_App, image: {{ image }}}, {name: proxy, image: proxy}]";
    let outcome = piped("import -", list).exits(0).remarks("only containers are given");
    assert_eq!(yaml(&outcome.stdout)["metadata"]["name"], "main-app");
    assert_eq!(
        outcome.spec()["containers"],
        json!([{"name": "Main_App", "image": "{{ image }}"}, {"name": "proxy", "image": "proxy"}])
    );
}

#[test]
fn a_template_is_worked_out_as_far_as_it_goes() {
    let spec = piped("import -", include_str!("fixtures/cloudformation.yaml"))
        .exits(0)
        .remarks("Parameters.Tag: its default is used")
        .remarks("spec.executionRole.arn: ${Role.Arn}")
        .remarks("awslogs-region: ${AWS.Region}")
        .remarks("securityGroupIds[0]: ${shared-group}")
        .remarks("${Count} cannot stand for a whole number")
        .remarks("are read, not Logs")
        .spec();
    let container = &spec["containers"][0];
    assert_eq!([&spec["cpu"], &spec["memory"]], [512, 1024]);
    assert_eq!(spec.get("taskRole"), None);
    assert_eq!(spec["volumes"][0]["efsVolumeConfiguration"]["fileSystemId"], "fs-1");
    assert_eq!(spec["network"]["subnets"]["ids"], json!(["subnet-1", "subnet-2"]));
    assert_eq!(container["image"], "example/api:1.10");
    assert_eq!(container["logConfiguration"]["options"]["awslogs-group"], "/ecs/test");
    assert_eq!(container["env"][0]["valueFrom"]["awsSecret"], json!({"arn": "${Database}", "key": "password"}));
}

#[test]
fn a_template_that_refers_to_itself_is_refused() {
    let template = include_str!("fixtures/cloudformation.yaml")
        .replace("!Equals [!Ref Stage, prod]", "!Or [!Condition IsProd, !Condition IsProd]")
        .replace("[/ecs, !Ref Stage]", "[!Ref Logs, !Ref Logs]");
    piped("import -", template).exits(1).remarks("go in a circle");
}

#[test]
fn services_find_their_task_definitions() {
    let folder = Folder::new()
        .with("ecs/a.json", PLAIN)
        .with("ecs/b.json", PLAIN.replace("api", "worker"))
        .with("ecs/c.yaml", "{serviceName: api, taskDefinition: 'worker:3', desiredCount: 2}");
    let outcome = folder.run("import -o json ecs").exits(0);
    let summary = |item: &serde_json::Value| {
        json!([item["metadata"]["name"], item["spec"]["containers"][0]["name"], item["spec"]["replicas"]])
    };
    let list = yaml(&outcome.stdout);
    assert_eq!(summary(&list["items"][0]), json!(["api", "worker", 2]));
    assert_eq!(summary(&list["items"][1]), json!(["api-2", "api", null]));
    piped("validate -", folder.run("import ecs").stdout).exits(0).prints("2 objects");

    folder.run("import --name a ecs").exits(1).remarks("--name needs one service");
    folder.run("import ecs/c.yaml").exits(1).remarks("its task definition too");
    folder.run("import --adopt ecs/a.json").exits(1).remarks("needs the service");
}

#[test]
fn what_cannot_be_imported_gets_its_place_and_no_manifest() {
    for (input, message) in [
        (PLAIN.replace("true,", "true"), "<stdin>:10:7: error: not JSON: expected `,` or `}`"),
        (PLAIN[..40].into(), "<stdin>:4:3: error: not JSON"),
        (YAML.replace("    image", "   image"), "<stdin>:6:4: error: not YAML"),
        ("name: shop".into(), "<stdin>:1:1: this is no task definition"),
        (YAML.replace("cpu: ", "cpu:\u{a0}"), "line 2 has a no-break space"),
        (format!("```json\n{PLAIN}\n```"), "Markdown fence"),
        ("containerDefinitions: []".into(), "has no containers"),
        ("{services: [], failures: [{arn: a, reason: MISSING}]}".into(), "MISSING"),
        (String::new(), "holds no task definition"),
    ] {
        let outcome = piped("import -", input).exits(1).remarks(message);
        assert_eq!(outcome.stdout, "");
    }
}
