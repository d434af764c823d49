//! The actions with which a rule asks for a login. The SDK prints a client secret when one is debugged, so none is
//! kept or logged.

use aws_sdk_elasticloadbalancingv2::types::builders::ActionBuilder;
use aws_sdk_elasticloadbalancingv2::types::{self as sdk, Action, ActionTypeEnum};

use crate::api::Claim;
use crate::model::config::ClientSecret;
use crate::model::login::{Login, Session};
use crate::resources::common::{non_empty, text};

/// OIDC and Cognito have the same fields for it, but share no type.
macro_rules! with_session {
    ($config:expr, $session:expr) => {
        $config
            .session_cookie_name($session.cookie)
            .scope($session.scope)
            .session_timeout($session.timeout_seconds)
            .on_unauthenticated_request($session.on_unauthenticated_request.as_str().into())
            .build()
    };
}

macro_rules! session_of {
    ($config:expr) => {
        Session::new(
            text($config.session_cookie_name()),
            $config.scope(),
            $config.session_timeout(),
            $config.on_unauthenticated_request().map(|it| it.as_str()),
        )
    };
}

pub fn to_request(login: &Login, secret: Option<&ClientSecret>) -> ActionBuilder {
    let of = |kind| Action::builder().r#type(kind);
    match login.clone() {
        Login::Oidc { issuer, authorization_endpoint, token_endpoint, user_info_endpoint, client_id, session } => {
            let config = (sdk::AuthenticateOidcActionConfig::builder().issuer(issuer).client_id(client_id))
                .authorization_endpoint(authorization_endpoint)
                .token_endpoint(token_endpoint)
                .user_info_endpoint(user_info_endpoint)
                .set_client_secret(secret.map(|secret| secret.reveal().into()))
                .set_use_existing_client_secret(secret.is_none().then_some(true));
            of(ActionTypeEnum::AuthenticateOidc).authenticate_oidc_config(with_session!(config, session))
        }
        Login::Cognito { user_pool_arn, client_id, domain, session } => {
            let config = (sdk::AuthenticateCognitoActionConfig::builder().user_pool_arn(user_pool_arn))
                .user_pool_client_id(client_id)
                .user_pool_domain(domain);
            of(ActionTypeEnum::AuthenticateCognito).authenticate_cognito_config(with_session!(config, session))
        }
        Login::Jwt { issuer, jwks_endpoint, claims } => {
            let claim = |Claim { name, format, values }| {
                let claim = sdk::JwtValidationActionAdditionalClaim::builder().name(name).set_values(Some(values));
                claim.set_format(format.as_deref().map(Into::into)).build()
            };
            let config = sdk::JwtValidationActionConfig::builder().issuer(issuer).jwks_endpoint(jwks_endpoint);
            let config = config.set_additional_claims(non_empty(claims.into_iter().map(claim)));
            of(ActionTypeEnum::JwtValidation).jwt_validation_config(config.build())
        }
    }
}

pub fn read(action: &Action) -> Option<Login> {
    Some(match action.r#type()? {
        ActionTypeEnum::AuthenticateOidc => {
            let config = action.authenticate_oidc_config()?;
            Login::Oidc {
                issuer: text(config.issuer()),
                authorization_endpoint: text(config.authorization_endpoint()),
                token_endpoint: text(config.token_endpoint()),
                user_info_endpoint: text(config.user_info_endpoint()),
                client_id: text(config.client_id()),
                session: session_of!(config),
            }
        }
        ActionTypeEnum::AuthenticateCognito => {
            let config = action.authenticate_cognito_config()?;
            Login::Cognito {
                user_pool_arn: text(config.user_pool_arn()),
                client_id: text(config.user_pool_client_id()),
                domain: text(config.user_pool_domain()),
                session: session_of!(config),
            }
        }
        ActionTypeEnum::JwtValidation => {
            let config = action.jwt_validation_config()?;
            let claims = config.additional_claims().iter().map(|claim| Claim {
                name: text(claim.name()),
                format: claim.format().map(ToString::to_string),
                values: claim.values().to_vec(),
            });
            Login::jwt(text(config.issuer()), text(config.jwks_endpoint()), claims.collect())
        }
        _ => return None,
    })
}
