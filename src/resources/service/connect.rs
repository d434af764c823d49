//! Service Connect in the form that ECS takes and returns.

use aws_sdk_ecs::types::{self as sdk, ServiceConnectConfiguration};
use itertools::Itertools;

use crate::api::{LogConfiguration, SecretOption};
use crate::aws::Result;
use crate::model::connect::{Connect, Server};
use crate::resources::common::{ecs, non_empty, text};

/// ECS has it only on deployments.
fn of_primary(service: &sdk::Service) -> Option<&ServiceConnectConfiguration> {
    let primary = service.deployments().iter().find(|deployment| deployment.status() == Some("PRIMARY"))?;
    primary.service_connect_configuration().filter(|connect| connect.enabled())
}

pub fn read(service: &sdk::Service) -> Option<Connect> {
    let server = |given: &sdk::ServiceConnectService| {
        let alias = given.client_aliases().first();
        Server {
            discovery_name: given.discovery_name().unwrap_or(given.port_name()).into(),
            port_name: given.port_name().into(),
            dns_name: alias.and_then(|alias| alias.dns_name.clone()),
            client_port: alias.map_or(0, |alias| alias.port()),
            ingress_port: given.ingress_port_override(),
            idle_timeout: given.timeout().and_then(|timeout| timeout.idle_timeout_seconds()),
            per_request_timeout: given.timeout().and_then(|timeout| timeout.per_request_timeout_seconds()),
        }
    };
    let logs = |given: &sdk::LogConfiguration| LogConfiguration {
        log_driver: given.log_driver().to_string(),
        options: given.options().filter(|options| !options.is_empty()).map(|it| it.clone().into_iter().collect()),
        secret_options: (given.secret_options().iter())
            .map(|it| SecretOption { name: it.name().into(), value_from: it.value_from().into() })
            .collect(),
    };
    let connect = of_primary(service)?;
    Some(Connect {
        namespace: text(connect.namespace()),
        services: connect.services().iter().map(server).sorted().collect(),
        logs: connect.log_configuration().map(logs),
    })
}

/// Whether it has settings that would be lost, since ECS takes its configuration only as a whole.
pub fn has_foreign(service: &sdk::Service) -> bool {
    let is_foreign = |given: &sdk::ServiceConnectService| {
        given.tls().is_some() || !matches!(given.client_aliases(), [alias] if alias.test_traffic_rules().is_none())
    };
    of_primary(service)
        .is_some_and(|it| it.access_log_configuration().is_some() || it.services().iter().any(is_foreign))
}

/// `live` without the names that ECS has filled in where `wanted` leaves them to it.
pub fn comparable(live: &Option<Connect>, wanted: &Option<Connect>) -> Option<Connect> {
    let mut live = live.clone()?;
    for server in &mut live.services {
        let is_left_to_ecs = |it: &Server| it.discovery_name == server.discovery_name && it.dns_name.is_none();
        if wanted.iter().flat_map(|wanted| &wanted.services).any(is_left_to_ecs) {
            server.dns_name.take_if(|name| name.starts_with(&format!("{}.", server.discovery_name)));
        }
    }
    Some(live)
}

/// To ECS an omitted configuration is an unchanged one, so none is sent as one that is not enabled.
pub fn to_request(connect: Option<&Connect>) -> Result<ServiceConnectConfiguration> {
    let Some(connect) = connect else {
        return Ok(ServiceConnectConfiguration::builder().enabled(false).build());
    };
    let service = |server: &Server| {
        let alias =
            sdk::ServiceConnectClientAlias::builder().port(server.client_port).set_dns_name(server.dns_name.clone());
        let timeout = sdk::TimeoutConfiguration::builder()
            .set_idle_timeout_seconds(server.idle_timeout)
            .set_per_request_timeout_seconds(server.per_request_timeout);
        (sdk::ServiceConnectService::builder().port_name(&server.port_name).discovery_name(&server.discovery_name))
            .client_aliases(alias.build()?)
            .set_ingress_port_override(server.ingress_port)
            .set_timeout(server.idle_timeout.or(server.per_request_timeout).map(|_| timeout.build()))
            .build()
    };
    let services: Vec<_> = connect.services.iter().map(service).try_collect()?;
    Ok((ServiceConnectConfiguration::builder().enabled(true).namespace(&connect.namespace))
        .set_services(non_empty(services))
        .set_log_configuration(connect.logs.as_ref().map(ecs::log_configuration).transpose()?)
        .build())
}
