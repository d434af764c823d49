use super::fixture::*;
use crate::model::connect::{Server, check_edit, servers};
use crate::model::validate;

fn server(service: &str, entry: &str, fields: &str) -> Server {
    servers(&spec(&format!("serviceConnect: {{services: [{{{entry}}}]}}, {fields}")), &owner(service)).remove(0).0
}

#[test]
fn a_name_in_cloud_map_is_its_services_alone_and_changes_with_its_alias() {
    let first = server("shop/web", "", "");
    assert_eq!(first.alias(), "web:8080");
    for other in
        [server("blog/web", "", ""), server("shop/web", "clientPort: 80", ""), server("shop/web", "dnsName: a", "")]
    {
        assert_ne!(other.discovery_name, first.discovery_name);
    }
    assert_eq!(server("shop/web", "idleTimeoutSeconds: 1", "routes: [{}]").discovery_name, first.discovery_name);
    assert!(server("shop/web", &format!("dnsName: {}", "a.".repeat(63)), "").discovery_name.len() <= 64);
}

#[test]
fn the_proxy_keeps_off_a_port_that_a_route_has() {
    let crowded = container("ports: [{name: http, containerPort: 8080}, {containerPort: 28080}]");
    for (entry, fields, expected) in [
        ("", "", None),
        ("", "routes: [{}]", Some(28080)),
        ("", "routes: [{respond: {statusCode: 200}}]", None),
        ("", "routes: [{}], adopt: {serviceName: web}", None),
        ("ingressPortOverride: 81", "routes: [{}]", Some(81)),
        ("port: http", &format!("routes: [{{port: http}}], {crowded}"), Some(28081)),
    ] {
        assert_eq!(server("shop/web", entry, fields).ingress_port, expected, "{entry} with {fields}");
    }
}

#[test]
fn what_ecs_would_refuse_is_refused_first() {
    let unnamed = container("ports: [{containerPort: 80}]");
    for (services, fields, expected) in [
        ("{}", unnamed.as_str(), "[0].port: give the container port 80 one"),
        ("{perRequestTimeoutSeconds: 1}", "", "[0].perRequestTimeoutSeconds: appProtocol"),
        ("{ingressPortOverride: 8080}", "", "[0].ingressPortOverride: a container has that port"),
        ("{}, {clientPort: 80}", "", ": of their own"),
    ] {
        let spec = spec(&format!("serviceConnect: {{services: [{services}]}}, {fields}"));
        assert_refused(validate::service(&spec), &format!("spec.serviceConnect.services{expected}"));
    }
}

#[test]
fn the_namespace_and_a_ports_protocol_cannot_change() {
    let serving = |port: &str| {
        spec(&format!(
            "serviceConnect: {{services: [{{}}]}}, {}",
            container(&format!("ports: [{{containerPort: 80, {port}}}]"))
        ))
    };
    let old = serving("name: a");
    assert_refused(check_edit((&old, "one"), (&old, "two")), "spec.serviceConnect: from one to two");
    let edit = |port| check_edit((&old, "one"), (&serving(port), "one"));
    assert_refused(edit("name: a, appProtocol: http"), "spec.serviceConnect.services: appProtocol");
    assert!(edit("name: b, appProtocol: http").is_ok());
}
