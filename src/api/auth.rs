//! The login that a load balancer asks for before a request reaches a route.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::crd::rule;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("(has(self.oidc) ? 1 : 0) + (has(self.cognito) ? 1 : 0) + (has(self.jwt) ? 1 : 0) == 1", "set exactly one of oidc, cognito and jwt"))]
pub struct Auth {
    /// Users log in with an OpenID Connect provider.
    pub oidc: Option<Oidc>,
    /// Users log in with an Amazon Cognito user pool.
    pub cognito: Option<Cognito>,
    /// Each request carries a signed bearer token.
    pub jwt: Option<Jwt>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    /// The provider's URL. It lists the three endpoints under /.well-known/openid-configuration.
    pub issuer: String,
    /// Where users are sent to log in.
    pub authorization_endpoint: String,
    /// Where the load balancer gets their tokens.
    pub token_endpoint: String,
    /// Where it gets their claims.
    pub user_info_endpoint: String,
    /// The client's id at the provider.
    #[schemars(length(min = 1))]
    pub client_id: String,
    /// The client's secret. A new value reaches the load balancer without a rollout.
    pub client_secret: ClientSecret,
    #[serde(flatten)]
    pub session: LoginSession,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientSecret {
    /// A key of a Kubernetes Secret. It needs the chart's `readSecrets`.
    pub secret_key_ref: SecretKey,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretKey {
    /// The Secret's name, in the service's namespace.
    #[schemars(regex(pattern = r"^[a-z0-9][-.a-z0-9]{0,252}$"))]
    pub name: String,
    /// The key to read.
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cognito {
    /// The user pool.
    pub user_pool_arn: String,
    /// One of its app clients, which has to have a secret.
    #[schemars(length(min = 1))]
    pub user_pool_client_id: String,
    /// Its domain prefix, or its custom domain.
    #[schemars(length(min = 1))]
    pub user_pool_domain: String,
    #[serde(flatten)]
    pub session: LoginSession,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoginSession {
    /// The scopes to ask for, between spaces. Default: openid.
    pub scope: Option<String>,
    /// How long a login lasts. Default: 604800.
    #[schemars(range(min = 1, max = 604800))]
    pub session_timeout_seconds: Option<i32>,
    /// What a request without a session gets: the login page, or 401. Default: authenticate.
    #[schemars(extend("enum" = ["authenticate", "deny"]))]
    pub on_unauthenticated_request: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jwt {
    /// The `iss` that a token has to have.
    #[schemars(length(min = 1, max = 256))]
    pub issuer: String,
    /// The URL of the keys that sign tokens.
    #[schemars(length(max = 256))]
    pub jwks_endpoint: String,
    /// Further claims that a token has to have, such as `aud`.
    #[schemars(length(max = 10))]
    #[serde(default)]
    pub additional_claims: Vec<Claim>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The claim's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// How a token writes it. Default: single-string.
    #[schemars(extend("enum" = ["single-string", "string-array", "space-separated-values"]))]
    pub format: Option<String>,
    /// The values that are accepted.
    #[schemars(length(min = 1, max = 10))]
    pub values: Vec<String>,
}
