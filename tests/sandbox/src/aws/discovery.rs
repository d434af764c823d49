//! Cloud Map.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, hex, is_name, last_segment, merged},
    request::Request,
    snapshot::Collector,
    state::Scope,
    tags,
};

const INVALID: &str = "InvalidInput";
const TAGS: tags::Rules = tags::Rules::new(INVALID, "TooManyTagsException");

/// Each by id.
#[derive(Clone, Default)]
pub struct Discovery {
    /// With the VPC of each.
    namespaces: BTreeMap<String, (Value, String)>,
    services: BTreeMap<String, Value>,
    operations: BTreeMap<String, Value>,
    /// By an ECS service's ARN, the namespace's id and the name of each service that ECS has made for it.
    endpoints: BTreeMap<String, BTreeSet<(String, String)>>,
}

impl Discovery {
    pub fn has_service(&self, arn: &str) -> bool {
        self.services.contains_key(last_segment(arn))
    }

    /// The ARN of the service that has this DNS name.
    pub fn arn_of(&self, name: &str) -> Option<&str> {
        let (first, rest) = name.split_once('.')?;
        let is_inside =
            |service: &Value| self.namespace(service.text("NamespaceId")).is_ok_and(|it| it["Name"] == rest);
        self.services.values().find(|it| it["Name"] == first && is_inside(it)).map(|it| it.text("Arn"))
    }

    /// The id and name of the namespace with this name or ARN.
    pub fn find_namespace(&self, reference: &str) -> Option<(&str, &str)> {
        let mut all = self.namespaces.values().map(|(namespace, _)| namespace);
        all.find(|it| it["Name"] == reference || it["Arn"] == reference).map(|it| (it.text("Id"), it.text("Name")))
    }

    fn named(&self, namespace: &str, name: &str) -> Option<&Value> {
        self.services.values().find(|it| it["NamespaceId"] == namespace && it["Name"] == name)
    }

    pub fn may_have_endpoint(&self, namespace: &str, name: &str, ecs_service: &str) -> bool {
        let key = (namespace.to_owned(), name.to_owned());
        self.named(namespace, name).is_none() || self.endpoints.get(ecs_service).is_some_and(|own| own.contains(&key))
    }

    fn namespace(&self, id: &str) -> Result<&Value> {
        self.namespaces
            .get(last_segment(id))
            .map(|(namespace, _)| namespace)
            .ok_or_else(|| AwsError::new("NamespaceNotFound", format!("Namespace {id} was not found")))
    }

    fn service(&self, id: &str) -> Result<&Value> {
        self.services
            .get(last_segment(id))
            .ok_or_else(|| AwsError::new("ServiceNotFound", format!("Service {id} was not found")))
    }

    /// Operations succeed at once.
    fn operation(&mut self, now: f64, kind: &str, targets: Value) -> Value {
        let id = hex(32);
        let operation = json!({"Id": id, "Type": kind, "Status": "SUCCESS", "Targets": targets, "CreateDate": now, "UpdateDate": now});
        self.operations.insert(id.clone(), operation);
        json!({"OperationId": id})
    }

    pub fn collect(&self, out: &mut Collector) {
        for (namespace, vpc) in self.namespaces.values() {
            out.add(
                "Namespace",
                namespace.text("Name"),
                namespace.text("Arn"),
                json!({"Vpc": vpc, "Description": namespace["Description"]}),
            );
        }
        for service in self.services.values() {
            out.add("DiscoveryService", service.text("Name"), service.text("Arn"), service.clone());
        }
    }
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let (id, arn) = (last_segment(params.text("Id")), params.text("ResourceARN"));
    require!(
        !params.has("ResourceARN") || scope.tags.knows(arn),
        "ResourceNotFoundException",
        "The resource {arn} was not found"
    );
    require!(params.text("CreatorRequestId").len() <= 64, INVALID, "CreatorRequestId can have at most 64 characters");
    match request.action.as_str() {
        "CreatePrivateDnsNamespace" => create_namespace(scope, params),
        "GetNamespace" => Ok(json!({"Namespace": scope.discovery.namespace(id)?})),
        "ListNamespaces" => Ok(
            json!({"Namespaces": filtered(scope.discovery.namespaces.values().map(|(namespace, _)| namespace), params)}),
        ),
        "DeleteNamespace" => {
            let arn = scope.discovery.namespace(id)?.text("Arn");
            require!(
                scope.discovery.services.values().all(|service| service["NamespaceId"] != id),
                "ResourceInUse",
                "Namespace has associated services; delete the services before deleting the namespace"
            );
            scope.tags.forget(arn);
            scope.discovery.namespaces.remove(id);
            Ok(scope.discovery.operation(scope.clock.seconds(), "DELETE_NAMESPACE", json!({"NAMESPACE": id})))
        }
        "CreateService" => create_service(scope, params),
        "GetService" => Ok(json!({"Service": scope.discovery.service(id)?})),
        "ListServices" => {
            // A summary names its namespace nowhere.
            let mut services = filtered(scope.discovery.services.values(), params);
            for service in &mut services {
                service.unset("NamespaceId");
                service["DnsConfig"].unset("NamespaceId");
            }
            Ok(json!({"Services": services}))
        }
        "UpdateService" => {
            let mut service = scope.discovery.service(id)?.clone();
            service["Description"] = params["Service"]["Description"].clone();
            service["DnsConfig"]["DnsRecords"] = params["Service"]["DnsConfig"].list("DnsRecords").into();
            scope.discovery.services.insert(id.to_owned(), service);
            Ok(scope.discovery.operation(scope.clock.seconds(), "UPDATE_SERVICE", json!({"SERVICE": id})))
        }
        "DeleteService" => {
            let arn = scope.discovery.service(id)?.text("Arn");
            let mut registries =
                scope.ecs.attachments().flat_map(|(_, revision)| revision.fields.list("serviceRegistries"));
            require!(
                registries.all(|registry| registry["registryArn"] != arn),
                "ResourceInUse",
                "Service contains registered instances; delete the instances before deleting the service"
            );
            drop(registries);
            scope.tags.forget(arn);
            scope.discovery.services.remove(id);
            Ok(json!({}))
        }
        "GetOperation" => {
            let operation = scope.discovery.operations.get(params.text("OperationId"));
            Ok(
                json!({"Operation": operation.ok_or_else(|| AwsError::new("OperationNotFound", "The operation was not found"))?}),
            )
        }
        "TagResource" => scope.tags.add(arn, &params["Tags"], &TAGS).map(|()| json!({})),
        "UntagResource" => {
            scope.tags.remove(arn, &params.texts("TagKeys"));
            Ok(json!({}))
        }
        "ListTagsForResource" => Ok(json!({"Tags": tags::upper(scope.tags.of(arn))})),
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

/// Makes and deletes services until an ECS service has these endpoints.
pub fn set_endpoints(scope: &mut Scope, ecs_service: &str, wanted: BTreeSet<(String, String)>) {
    let had = scope.discovery.endpoints.get(ecs_service).cloned().unwrap_or_default();
    if had == wanted {
        return;
    }
    for (namespace, name) in had.difference(&wanted) {
        if let Some(arn) = scope.discovery.named(namespace, name).map(|it| it.text("Arn").to_owned()) {
            scope.discovery.services.remove(last_segment(&arn));
            scope.tags.forget(&arn);
        }
    }
    for (namespace, name) in wanted.difference(&had) {
        let tags = json!([{"Key": "AmazonECSManaged", "Value": "true"}]);
        // It fails only if a rollback finds its namespace gone, or its name taken.
        let _ = create_service(scope, &json!({"NamespaceId": namespace, "Name": name, "Tags": tags}));
    }
    scope.discovery.endpoints.insert(ecs_service.to_owned(), wanted);
}

fn filtered<'a>(items: impl Iterator<Item = &'a Value>, params: &Value) -> Vec<Value> {
    let passes = |item: &Value, filter: &Value| {
        let value = match filter.text("Name") {
            "NAMESPACE_ID" => item.text("NamespaceId"),
            "TYPE" => item.text("Type"),
            "NAME" | "HTTP_NAME" => item.text("Name"),
            _ => "SELF",
        };
        filter
            .texts("Values")
            .into_iter()
            .map(last_segment)
            .any(|wanted| value == wanted || filter["Condition"] == "BEGINS_WITH" && value.starts_with(wanted))
    };
    items.filter(|item| params.list("Filters").iter().all(|filter| passes(item, filter))).cloned().collect()
}

fn create_namespace(scope: &mut Scope, params: &Value) -> Result {
    let (name, vpc) = (params.text("Name"), params.text("Vpc"));
    require!(is_name(name, 253, "-_.") && !vpc.is_empty(), INVALID, "A valid namespace name and a VPC must be given");
    let tags = TAGS.check(&params["Tags"])?;
    let namesake =
        scope.discovery.namespaces.iter().find(|(_, (namespace, other))| namespace["Name"] == name && other == vpc);
    let id = match namesake {
        Some((id, (namespace, _)))
            if params.has("CreatorRequestId") && namespace["CreatorRequestId"] == params["CreatorRequestId"] =>
        {
            id.clone()
        }
        Some((id, (namespace, _))) => {
            let error = AwsError::new("NamespaceAlreadyExists", "Namespace already exists");
            return Err(error.detail("NamespaceId", id).detail("CreatorRequestId", namespace.text("CreatorRequestId")));
        }
        None => {
            let id = format!("ns-{}", hex(16));
            let properties = json!({"DnsProperties": {"HostedZoneId": format!("Z{}", hex(20).to_uppercase()), "SOA": {"TTL": 15}}, "HttpProperties": {"HttpName": name}});
            let mut namespace = json!({"Id": id, "Arn": scope.place.arn("servicediscovery", format!("namespace/{id}")), "Type": "DNS_PRIVATE", "Properties": properties, "CreateDate": scope.clock.seconds()});
            namespace.copy(params, &["Name", "Description", "CreatorRequestId"]);
            scope.tags.set(namespace.text("Arn"), tags);
            scope.discovery.namespaces.insert(id.clone(), (namespace, vpc.to_owned()));
            id
        }
    };
    Ok(scope.discovery.operation(scope.clock.seconds(), "CREATE_NAMESPACE", json!({"NAMESPACE": id})))
}

fn create_service(scope: &mut Scope, params: &Value) -> Result {
    let name = params.text("Name");
    let namespace = scope
        .discovery
        .namespace(params.maybe("NamespaceId").unwrap_or(params["DnsConfig"].text("NamespaceId")))?
        .text("Id");
    require!(
        name.len() <= 127 && name.split('.').all(|label| is_name(label, 63, "-_")),
        INVALID,
        "The service name '{name}' is not valid"
    );
    let tags = TAGS.check(&params["Tags"])?;
    if let Some(namesake) = scope
        .discovery
        .services
        .values()
        .find(|service| service["NamespaceId"] == namespace && service.text("Name").eq_ignore_ascii_case(name))
    {
        if params.has("CreatorRequestId") && namesake["CreatorRequestId"] == params["CreatorRequestId"] {
            return Ok(json!({"Service": namesake}));
        }
        return Err(AwsError::new("ServiceAlreadyExists", "Service already exists.")
            .detail("ServiceId", namesake.text("Id"))
            .detail("ServiceArn", namesake.text("Arn")));
    }
    let id = format!("srv-{}", hex(16));
    let mut service = json!({"Id": id, "Arn": scope.place.arn("servicediscovery", format!("service/{id}")), "NamespaceId": namespace, "Type": "HTTP", "CreateDate": scope.clock.seconds()});
    service.copy(params, &["Name", "Description", "CreatorRequestId", "HealthCheckConfig"]);
    if params.has("HealthCheckCustomConfig") {
        service["HealthCheckCustomConfig"] = json!({"FailureThreshold": 1});
    }
    if params.has("DnsConfig") {
        service["Type"] = "DNS_HTTP".into();
        service["DnsConfig"] =
            merged(&json!({"RoutingPolicy": "MULTIVALUE", "NamespaceId": namespace}), params["DnsConfig"].clone());
    }
    scope.tags.set(service.text("Arn"), tags);
    scope.discovery.services.insert(id, service.clone());
    Ok(json!({"Service": service}))
}
