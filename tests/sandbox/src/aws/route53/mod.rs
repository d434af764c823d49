//! Route 53: hosted zones, whose records are held in Route 53's order and spelling.

mod records;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::records::{Key, canonical, key_of};
use super::{
    AwsError,
    error::{Result, require},
    json::{Fields, hex, is_name, last_segment},
    request::Request,
    snapshot::Collector,
    state::Scope,
    tags::Tags,
    versions::Shared,
};

const NAME_SERVER: &str = "ns-1.awsdns.invalid.";

/// By id.
#[derive(Clone, Default)]
pub struct Zones(pub BTreeMap<String, Shared<Zone>>);

#[derive(Clone)]
pub struct Zone {
    pub name: String,
    /// The one VPC that sees a private zone, as `VPCId` and `VPCRegion`.
    pub vpc: Option<Value>,
    pub records: BTreeMap<Key, Value>,
    caller_reference: String,
}

impl Zone {
    pub fn record(&self, name: &str, kind: &str) -> Option<&Value> {
        self.records.get(&key_of(&json!({"Name": name, "Type": kind})))
    }

    fn own_records(&self) -> impl Iterator<Item = &Value> {
        self.records
            .values()
            .filter(|record| record["Name"] != self.name || !matches!(record.text("Type"), "SOA" | "NS"))
    }

    fn description(&self, id: &str) -> Value {
        json!({
            "Id": format!("/hostedzone/{}", last_segment(id)),
            "Name": self.name,
            "CallerReference": self.caller_reference,
            "Config": {"PrivateZone": self.vpc.is_some()},
            "ResourceRecordSetCount": self.records.len(),
        })
    }
}

fn no_such_zone(id: &str) -> AwsError {
    AwsError::new("NoSuchHostedZone", format!("No hosted zone found with ID: {id}")).status(404)
}

impl Zones {
    fn get(&self, id: &str) -> Result<&Zone> {
        Ok(self.0.get(last_segment(id)).ok_or_else(|| no_such_zone(id))?)
    }

    fn get_mut(&mut self, id: &str) -> Result<&mut Zone> {
        Ok(self.0.get_mut(last_segment(id)).ok_or_else(|| no_such_zone(id))?)
    }

    pub fn collect(&self, out: &mut Collector) {
        for (id, zone) in &self.0 {
            out.add_global("HostedZone", &zone.name, id, Tags::new(), json!({}));
            for record in zone.own_records() {
                let name = ["Name", "Type", "SetIdentifier"].map(|key| record.text(key)).join(" ");
                let name = name.trim_end();
                out.add_global("DnsRecord", name, &format!("{id} {name}"), Tags::new(), record.clone());
            }
        }
    }
}

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    let id = params.text("Id");
    match request.action.as_str() {
        "ChangeResourceRecordSets" => {
            records::change(scope.zones.get_mut(params.text("HostedZoneId"))?, params)?;
            Ok(pending_change(scope))
        }
        "ListResourceRecordSets" => records::list(scope.zones.get(params.text("HostedZoneId"))?, params),
        "GetChange" => Ok(change_info(scope, id, "INSYNC")),
        "CreateHostedZone" => create(scope, params),
        "GetHostedZone" => {
            let zone = scope.zones.get(id)?;
            Ok(json!({"HostedZone": zone.description(id), "VPCs": zone.vpc.as_ref().map(|vpc| [vpc])}))
        }
        "ListHostedZones" => {
            let zones: Value = scope.zones.0.iter().map(|(id, zone)| zone.description(id)).collect();
            Ok(json!({"HostedZones": zones, "MaxItems": params.maybe("MaxItems").unwrap_or("100")}))
        }
        "DeleteHostedZone" => {
            require!(
                scope.zones.get(id)?.own_records().next().is_none(),
                "HostedZoneNotEmpty",
                "The hosted zone contains resource records that are not SOA or NS records."
            );
            scope.zones.0.remove(last_segment(id));
            Ok(pending_change(scope))
        }
        _ => Err(AwsError::not_emulated(request.iam_action())),
    }
}

fn create(scope: &mut Scope, params: &Value) -> Result {
    let (name, reference) = (canonical(params.text("Name")), params.text("CallerReference"));
    require!(is_name(params.text("Name"), 255, "-_."), "InvalidDomainName", "{name} is not a valid domain name");
    if scope.zones.0.values().any(|zone| zone.caller_reference == reference) {
        let message = format!("A hosted zone has already been created with the caller reference {reference}.");
        return Err(AwsError::new("HostedZoneAlreadyExists", message).status(409));
    }
    let vpc = params.get("VPC").cloned();
    require!(
        vpc.is_some() || !params["HostedZoneConfig"].flag("PrivateZone"),
        "InvalidInput",
        "A private hosted zone must be created with a VPC."
    );
    let authority = format!("{NAME_SERVER} hostmaster.awsdns.invalid. 1 7200 900 1209600 86400");
    let born_with = [("NS", "172800", NAME_SERVER), ("SOA", "900", &authority)].map(
        |(kind, ttl, value)| json!({"Name": name, "Type": kind, "TTL": ttl, "ResourceRecords": [{"Value": value}]}),
    );
    let records = born_with.into_iter().map(|record| (key_of(&record), record)).collect();
    let (id, zone) = (new_id('Z'), Zone { name, vpc, records, caller_reference: reference.to_owned() });
    let mut reply = pending_change(scope);
    reply["HostedZone"] = zone.description(&id);
    scope.zones.0.insert(id, zone.into());
    Ok(reply)
}

fn new_id(prefix: char) -> String {
    format!("{prefix}{}", hex(20).to_uppercase())
}

fn pending_change(scope: &Scope) -> Value {
    change_info(scope, &new_id('C'), "PENDING")
}

fn change_info(scope: &Scope, id: &str, status: &str) -> Value {
    let id = format!("/change/{}", last_segment(id));
    json!({"ChangeInfo": {"Id": id, "Status": status, "SubmittedAt": scope.clock.iso()}})
}
