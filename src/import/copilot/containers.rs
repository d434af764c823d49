//! A workload's main container and its sidecars.

use super::application::{alphanumeric, aws};
use super::field::Field;
use super::workload::Workload;
use super::{logging, storage, variables};
use crate::api::{Container, ContainerDependency, ContainerHealthCheck, Port, RepositoryCredentials, Transport};

/// In Copilot's order, which `taskdef_overrides` relies on.
pub fn all(workload: &Workload) -> Vec<Container> {
    let mut main = main(workload);
    let router = logging::firelens(workload, &mut main);
    let sidecars = workload.get("sidecars").entries();
    let sidecars = sidecars.iter().map(|(name, field)| sidecar(workload, name, field));
    [main].into_iter().chain(router).chain(logging::trace_collector(workload)).chain(sidecars).collect()
}

fn main(workload: &Workload) -> Container {
    let image = workload.get("image").required();
    let port = if workload.has_ports() { image.get("port").port() } else { None };
    let mut container = Container {
        image: image_of(workload, &workload.name, &image.get("location"), &image.get("build")),
        ports: port.map(|number| self::port(number, Transport::Tcp)).into_iter().collect(),
        repository_credentials: credentials(&image.get("credentials")),
        volume_mounts: storage::main_mounts(workload),
        readonly_root_filesystem: workload.get("storage").get("readonly_fs").flag(),
        ..shared_fields(&workload.name, &workload.manifest, &image)
    };
    variables::apply(workload, &workload.manifest, "EnvFileARN", &mut container);
    variables::add_addon_secrets(workload, &mut container);
    container
}

fn sidecar(workload: &Workload, name: &str, field: &Field) -> Container {
    let image = field.get("image").required();
    let port = field.get("port").port_and_protocol(&[("tcp", Transport::Tcp), ("udp", Transport::Udp)]);
    let mut container = Container {
        image: image_of(workload, name, &image.short_for("location"), &image.option("build")),
        ports: port.map(|(number, transport)| self::port(number, transport)).into_iter().collect(),
        essential: field.get("essential").flag(),
        repository_credentials: credentials(&field.get("credentialsParameter")),
        volume_mounts: storage::sidecar_mounts(&field.get("mount_points")),
        ..shared_fields(name, field, field)
    };
    let parameter = format!("EnvFileARNFor{}", alphanumeric(name));
    variables::apply(workload, field, &parameter, &mut container);
    container
}

/// The main container has some of these under `image`, where a sidecar has them all side by side.
fn shared_fields(name: &str, field: &Field, image: &Field) -> Container {
    Container {
        name: name.into(),
        command: words(&field.get("entrypoint")),
        args: words(&field.get("command")),
        docker_labels: image.get("labels").text_map(),
        depends_on: dependencies(&image.get("depends_on")),
        health_check: health_check(&image.get("healthcheck")).map(Box::new),
        ..Default::default()
    }
}

fn image_of(workload: &Workload, container: &str, location: &Field, build: &Field) -> String {
    if let Some(image) = location.text() {
        build.not_carried("the image's location is used in its place");
        return image;
    }
    if !build.is_set() {
        location.fail("give the image's location, or how to build it");
    }
    build.not_carried("the operator builds no images; build and push this one in CI, and name it in the container");
    let command = aws(
        &format!("ecs describe-task-definition --task-definition {}", workload.stack.0),
        &format!("taskDefinition.containerDefinitions[?name=='{container}'].image"),
    );
    let words = match container == workload.name {
        true => format!("{container} image"),
        false => format!("{} {container} image", workload.name),
    };
    workload.application.placeholder(&words, format!("the image; {command} prints the one that Copilot runs"))
}

pub fn port(number: i32, transport: Transport) -> Port {
    let protocol = (transport == Transport::Udp).then_some(transport);
    Port { container_port: Some(number), protocol, ..Default::default() }
}

fn credentials(field: &Field) -> Option<RepositoryCredentials> {
    field.text().map(|arn| RepositoryCredentials { credentials_parameter: arn })
}

/// A list, or a line that is split as a shell would.
fn words(field: &Field) -> Vec<String> {
    if field.is_list() {
        return field.texts();
    }
    field.parse("a list, or a command line whose quotes are closed", shlex::split).unwrap_or_default()
}

fn dependencies(field: &Field) -> Vec<ContainerDependency> {
    let conditions = [("start", "START"), ("healthy", "HEALTHY"), ("complete", "COMPLETE"), ("success", "SUCCESS")];
    let dependency = |(name, condition): (&str, Field)| {
        let condition = condition.required().choice(&conditions)?;
        Some(ContainerDependency { container_name: name.into(), condition: condition.into() })
    };
    field.entries().into_iter().filter_map(dependency).collect()
}

fn health_check(field: &Field) -> Option<ContainerHealthCheck> {
    let mut command = field.get("command").texts();
    if command.is_empty() {
        command = vec!["CMD-SHELL".into(), "curl -f http://localhost/ || exit 1".into()];
    }
    let check = ContainerHealthCheck {
        command,
        interval: field.get("interval").seconds().or(Some(10)),
        retries: field.get("retries").number().or(Some(2)),
        timeout: field.get("timeout").seconds(),
        start_period: field.get("start_period").seconds(),
    };
    field.is_on().then_some(check)
}
