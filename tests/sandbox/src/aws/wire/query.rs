//! Form-encoded requests: `Tags.member.1.Key=a`, or in EC2's dialect `Tag.1.Key=a`.

use serde_json::{Value, json};

use crate::aws::{json::Fields, request::Protocol};

/// EC2's lists whose name on the wire is not the singular of their name in the API.
const IRREGULAR_LISTS: [(&str, &str); 6] = [
    ("IpPermissions", "IpPermissions"),
    ("IpRanges", "IpRanges"),
    ("Ipv6Ranges", "Ipv6Ranges"),
    ("PrefixListIds", "PrefixListIds"),
    ("Resources", "ResourceId"),
    ("UserIdGroupPairs", "Groups"),
];

/// Keeps a stray index from allocating a huge list.
const MAX_INDEX: usize = 10_000;

pub fn decode(protocol: Protocol, body: &[u8]) -> Option<(String, Value)> {
    let mut params = json!({});
    for (key, value) in form_urlencoded::parse(body) {
        let mut segments = key.split('.').filter(|segment| *segment != "member").peekable();
        let mut slot = &mut params;
        while let Some(segment) = segments.next() {
            let is_list = segments.peek().is_some_and(|next| next.parse::<usize>().is_ok());
            slot = match segment.parse::<usize>() {
                Ok(position) => item(slot, position)?,
                Err(_) if !slot.is_null() && !slot.is_object() => return None,
                Err(_) if protocol == Protocol::Ec2 && is_list => &mut slot[api_name(segment)],
                Err(_) if segment == "GroupDescription" => &mut slot["Description"],
                Err(_) => &mut slot[segment],
            };
        }
        *slot = value.into_owned().into();
    }
    let action = params.maybe("Action")?.to_owned();
    params.unset("Action");
    params.unset("Version");
    Some((action, params))
}

fn item(list: &mut Value, position: usize) -> Option<&mut Value> {
    if list.is_null() {
        *list = json!([]);
    }
    let items = list.as_array_mut().filter(|_| (1..=MAX_INDEX).contains(&position))?;
    items.resize(items.len().max(position), Value::Null);
    items.get_mut(position - 1)
}

fn api_name(wire: &str) -> String {
    IRREGULAR_LISTS
        .iter()
        .find(|(_, name)| *name == wire)
        .map_or_else(|| format!("{wire}s"), |(api, _)| (*api).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ec2_lists_have_the_names_of_the_api() {
        let wire = "Action=CreateTags&ResourceId.1=sg-1&Tag.2.Key=b&Tag.1.Key=a%26&Tag.1.Value=";
        let (action, params) = decode(Protocol::Ec2, wire.as_bytes()).unwrap();
        assert_eq!(params, json!({"Resources": ["sg-1"], "Tags": [{"Key": "a&", "Value": ""}, {"Key": "b"}]}));
        assert_eq!(action, "CreateTags");
    }
}
