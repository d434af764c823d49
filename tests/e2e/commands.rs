//! The commands of day two, where they meet another program.

use std::os::unix::fs::PermissionsExt;

use sandbox::Scratch;

use crate::harness::*;

#[tokio::test]
async fn exec_hands_the_session_to_the_plugin_on_the_path() {
    let (t, bin) = (Test::start().await, Scratch::new().unwrap());
    t.worker("web", "enableExecuteCommand: true").await.ready().await;
    let exec = async || {
        let mut command = t.cli_command();
        command.args(["exec", "web", "--", "ls", "a b"]).env("PATH", &*bin);
        sandbox::run(command, "typed\n").await.unwrap()
    };
    assert_shows(&exec().await.failure(), &["session-manager-plugin is not on the PATH"]);
    assert!(t.aws.calls().action("ExecuteCommand").is_empty());

    // A stand-in, since the real plugin needs AWS's own stream.
    let plugin = bin.join("session-manager-plugin");
    std::fs::write(&plugin, "#!/bin/sh\nread line\nprintf '%s\\n' \"$line\" \"$@\"\nexit 9\n").unwrap();
    std::fs::set_permissions(&plugin, PermissionsExt::from_mode(0o755)).unwrap();
    let output = exec().await;

    assert_eq!(output.code, Some(9), "{output}");
    let lines = Vec::from_iter(output.stdout.lines());
    assert_eq!([lines[0], lines[2], lines[3]], ["typed", sandbox::aws::REGION, "StartSession"]);
    let session: Value = lines[1].parse().unwrap();
    assert!(!output.stderr.contains(text(&session["TokenValue"])) && session["StreamUrl"].is_string());
    assert_eq!(t.aws.calls().action("ExecuteCommand")[0].params["command"], "ls 'a b'");
    t.finish().await;
}

#[tokio::test]
async fn bash_completes_a_name_from_the_cluster() {
    let t = Test::setup().without_operator().start().await;
    t.worker("checkout", "").await;
    let ask = "source <(ecs-operator completions bash); COMP_WORDS=(ecs-operator rollback ch); COMP_CWORD=2
        _ecs_operator_with_names ecs-operator ch rollback; echo \"${COMPREPLY[@]}\"";
    let cli = t.cli_command();
    let mut bash = std::process::Command::new("/bin/bash");
    bash.env_clear().envs(cli.get_envs().filter_map(|(name, value)| Some((name, value?)))).args(["-c", ask]);
    bash.env("PATH", std::path::Path::new(cli.get_program()).parent().unwrap());

    assert_eq!(sandbox::run(bash, "").await.unwrap().success(), "checkout\n");
    t.finish().await;
}
