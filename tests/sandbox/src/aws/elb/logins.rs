//! The actions that ask for a login before a rule's last one.

use serde_json::{Value, json};

use super::INVALID;
use crate::aws::{
    error::{Result, require},
    json::{Fields, merged},
};

const OIDC: &str = "AuthenticateOidcConfig";
const BAD_ACTION: &str = "InvalidLoadBalancerAction";

pub fn is_login(action: &Value) -> bool {
    matches!(action.text("Type"), "authenticate-oidc" | "authenticate-cognito" | "jwt-validation")
}

pub fn client_secret(actions: &[Value]) -> Option<&str> {
    actions.iter().find_map(|action| action[OIDC].maybe("ClientSecret"))
}

/// No reply has the secret.
pub fn without_secret(actions: &[Value]) -> Vec<Value> {
    let mut actions = actions.to_vec();
    actions.iter_mut().filter_map(|action| action.get_mut(OIDC)).for_each(|config| config.unset("ClientSecret"));
    actions
}

/// Checks a login, and fills in its defaults. `replaced` are the actions that the rule has so far.
pub fn complete(action: &mut Value, listener: &Value, replaced: &[Value]) -> Result<()> {
    let kind = action.text("Type").to_owned();
    require!(
        listener["Protocol"] == "HTTPS",
        BAD_ACTION,
        "Actions of type '{kind}' are supported only on HTTPS listeners"
    );
    let (key, required): (_, &[_]) = match kind.as_str() {
        "authenticate-oidc" => {
            (OIDC, &["Issuer", "AuthorizationEndpoint", "TokenEndpoint", "UserInfoEndpoint", "ClientId"])
        }
        "authenticate-cognito" => ("AuthenticateCognitoConfig", &["UserPoolArn", "UserPoolClientId", "UserPoolDomain"]),
        _ => ("JwtValidationConfig", &["JwksEndpoint", "Issuer"]),
    };
    let config = &mut action[key];
    for field in required {
        require!(!config.text(field).is_empty(), INVALID, "A value for {key}.{field} must be specified");
    }
    if kind == "jwt-validation" {
        require!(config.list("AdditionalClaims").len() <= 10, INVALID, "At most 10 additional claims can be specified");
        return Ok(());
    }
    let defaults = json!({
        "Scope": "openid",
        "SessionCookieName": "AWSELBAuthSessionCookie",
        "SessionTimeout": "604800",
        "OnUnauthenticatedRequest": "authenticate",
    });
    *config = merged(&defaults, config.take());
    if config.flag("UseExistingClientSecret") {
        require!(
            !config.has("ClientSecret"),
            BAD_ACTION,
            "You cannot both specify a client secret and set UseExistingClientSecret to true"
        );
        config["ClientSecret"] = client_secret(replaced).into();
    }
    config.unset("UseExistingClientSecret");
    require!(key != OIDC || config.has("ClientSecret"), BAD_ACTION, "You must specify a client secret");
    Ok(())
}
