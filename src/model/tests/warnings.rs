use super::fixture::*;
use crate::model::{validate, warnings};

#[test]
#[rustfmt::skip]
fn each_probable_mistake_is_valid_and_has_one_warning_that_names_its_field() {
    let scaling = |fields: &str| format!("autoscaling: {{minReplicas: 1, maxReplicas: 2, {fields}}}");
    let on_ec2 = |mode: &str, fields: &str| format!("launchType: EC2, networkMode: {mode}, {}", container(fields));
    let both = "awslogs-group: a, awslogs-region: r, awslogs-datetime-format: a, awslogs-multiline-pattern: a";
    let mounted = on_ec2("bridge", "volumeMounts: [{name: a, mountPath: /a}]");
    for (fields, expected) in [
        (FULL_SERVICE.to_owned(), None),
        (scaling("cpuPercent: 60"), None),
        (scaling(""), Some("autoscaling")),
        (format!("replicas: 1, {}", scaling("memoryPercent: 60")), Some("replicas")),
        ("autoscaling: {minReplicas: 0, maxReplicas: 2, cpuPercent: 60}".into(), Some("autoscaling.minReplicas")),
        (format!("launchType: EC2, {}", scaling("cpuPercent: 60")), Some("autoscaling.cpuPercent")),
        (format!("launchType: EC2, cpu: 256, {}", scaling("cpuPercent: 60")), None),
        ("replicas: 1, deployment: {maximumPercent: 150}".into(), Some("deployment.maximumPercent")),
        ("replicas: 2, deployment: {maximumPercent: 150}".into(), None),
        ("replicas: 1, deployment: {maximumPercent: 100, minimumHealthyPercent: 50}".into(), Some("deployment.maximumPercent")),
        ("replicas: 2, deployment: {maximumPercent: 100, minimumHealthyPercent: 50}".into(), None),
        ("logs: {enabled: false, retentionDays: 7}".into(), Some("logs")),
        ("logs: {enabled: false, retainOnDelete: true}".into(), None),
        (format!("serviceConnect: {{services: [{{}}]}}, {}", container("ports: [{name: a, containerPort: 1}]")), Some("serviceConnect.services")),
        ("serviceConnect: {}".into(), None),
        ("volumes: [{name: a}]".into(), Some("volumes[0]")),
        (format!("{mounted}, volumes: [{{name: a, dockerVolumeConfiguration: {{autoprovision: true}}}}]"), Some("volumes[0].dockerVolumeConfiguration.autoprovision")),
        (format!("enableExecuteCommand: true, {}", container("readonlyRootFilesystem: true")), Some("containers[0].readonlyRootFilesystem")),
        (container("readonlyRootFilesystem: true"), None),
        (container("command: [npm start]"), Some("containers[0].command[0]")),
        (container("command: [sh, -c, npm start]"), None),
        (container("healthCheck: {command: [CMD, curl localhost]}"), Some("containers[0].healthCheck.command[1]")),
        (container("healthCheck: {command: [CMD-SHELL, curl localhost]}"), None),
        (container("args: ['$(PORT)', '$(date)']"), Some("containers[0].args[0]")),
        (on_ec2("bridge", "linuxParameters: {swappiness: 10}"), Some("containers[0].linuxParameters.swappiness")),
        (on_ec2("bridge", "linuxParameters: {maxSwap: 10}"), Some("containers[0].linuxParameters.swappiness")),
        (on_ec2("bridge", &format!("logConfiguration: {{logDriver: awslogs, options: {{{both}}}}}")), Some("containers[0].logConfiguration.options.awslogs-multiline-pattern")),
        (on_ec2("bridge", "ports: [{containerPort: 22, hostPort: 22}]"), Some("containers[0].ports[0].hostPort")),
        (on_ec2("host", "ports: [{containerPort: 51678}]"), Some("containers[0].ports[0].containerPort")),
        (on_ec2("bridge", "ports: [{containerPort: 22}]"), None),
        (on_ec2("awsvpc", "ports: [{containerPort: 22}]"), None),
    ] {
        let spec = spec(&fields);
        assert_eq!(validate::service(&spec), Ok(()), "{fields}");
        let named: Vec<_> = warnings::service(&spec).0.into_iter().map(|warning| warning.field).collect();
        assert_eq!(named, Vec::from_iter(expected.map(|field| format!("spec.{field}"))), "{fields}");
    }
}
