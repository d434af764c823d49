//! AWS WAF: web ACLs without their rules, and which load balancer has which.

use serde_json::{Value, json};

use super::{
    AwsError,
    error::{Result, refuse, require},
    json::{Fields, last_segment, uuid},
    request::Request,
    state::Scope,
};

const MISSING: &str = "WAFNonexistentItemException";

pub fn handle(scope: &mut Scope, request: &Request) -> Result {
    let params = &request.params;
    if request.action == "CreateWebACL" {
        // Having tags is all that there is to one.
        let arn = scope.place.arn("wafv2", format!("regional/webacl/{}/{}", params.text("Name"), uuid()));
        scope.tags.set(&arn, Default::default());
        return Ok(json!({"Summary": description(&arn)}));
    }
    let resource = params.text("ResourceArn");
    require!(resource.contains(":loadbalancer/app/"), "WAFInvalidParameterException", "The ARN isn't valid.");
    let Some(balancer) = scope.elb.balancers.get(resource) else {
        refuse!(MISSING, "AWS WAF couldn't perform the operation because your resource doesn't exist.")
    };
    let acl = match request.action.as_str() {
        "GetWebACLForResource" => return Ok(json!({"WebACL": balancer.web_acl.as_deref().map(description)})),
        "DisassociateWebACL" => None,
        "AssociateWebACL" => {
            let acl = params.text("WebACLArn");
            require!(
                scope.tags.knows(acl),
                MISSING,
                "AWS WAF couldn't perform the operation because your resource doesn't exist."
            );
            require!(
                balancer.provisioning_since.is_none(),
                "WAFUnavailableEntityException",
                "AWS WAF couldn't retrieve the resource that you requested. Retry your request."
            );
            Some(acl.to_owned())
        }
        _ => return Err(AwsError::not_emulated(request.iam_action())),
    };
    scope.elb.balancers.entry(resource.to_owned()).and_modify(|balancer| balancer.web_acl = acl);
    Ok(json!({}))
}

fn description(arn: &str) -> Value {
    json!({"ARN": arn, "Id": last_segment(arn), "Name": arn.rsplit('/').nth(1)})
}
