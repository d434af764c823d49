//! XML as JSON, without the API models: lists are told by the names of their items.

use serde_json::Value;
use xmltree::{Element, XMLNode};

use crate::aws::request::Protocol;

/// Route 53 names the items of each list.
const NAMED_ITEMS: [(&str, &str); 6] = [
    ("Changes", "Change"),
    ("HostedZones", "HostedZone"),
    ("NameServers", "NameServer"),
    ("ResourceRecordSets", "ResourceRecordSet"),
    ("ResourceRecords", "ResourceRecord"),
    ("VPCs", "VPC"),
];

/// The content of the root element.
pub fn parse(document: &[u8]) -> Option<Value> {
    Element::parse(document.trim_ascii_start()).ok().map(|root| content(&root))
}

fn content(element: &Element) -> Value {
    let children: Vec<_> = element.children.iter().filter_map(XMLNode::as_element).collect();
    let Some(first) = children.first() else {
        return match element.get_text() {
            Some(text) => text.into_owned().into(),
            None if ["s", "Set", "List", "Info"].iter().any(|end| element.name.ends_with(end)) => {
                Value::Array(Vec::new())
            }
            None => "".into(),
        };
    };
    if matches!(first.name.as_str(), "member" | "item") || NAMED_ITEMS.contains(&(&element.name, &first.name)) {
        children.into_iter().map(content).collect()
    } else {
        children.into_iter().map(|child| (child.name.clone(), content(child))).collect()
    }
}

pub fn write(protocol: Protocol, root: &str, value: &Value) -> String {
    let mut out = String::new();
    element(&mut out, protocol, root, value);
    out
}

fn element(out: &mut String, protocol: Protocol, name: &str, value: &Value) {
    out.extend(["<", name, ">"]);
    match value {
        Value::Object(members) => {
            let mut members = Vec::from_iter(members.iter().filter(|(_, member)| !member.is_null()));
            // The SDK expects the result first, and a JSON object need not keep its order.
            members.sort_by_key(|(key, _)| *key == "ResponseMetadata");
            members.into_iter().for_each(|(key, member)| element(out, protocol, key, member));
        }
        Value::Array(items) => items.iter().for_each(|item| element(out, protocol, item_name(protocol, name), item)),
        Value::String(text) if !text.contains(['&', '<', '>']) => out.push_str(text),
        Value::String(text) => out.push_str(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")),
        scalar => out.push_str(&scalar.to_string()),
    }
    out.extend(["</", name, ">"]);
}

fn item_name(protocol: Protocol, list: &str) -> &'static str {
    match (protocol, NAMED_ITEMS.iter().find(|(name, _)| *name == list)) {
        (Protocol::Ec2, _) => "item",
        (Protocol::RestXml, Some((_, item))) => item,
        _ => "member",
    }
}
