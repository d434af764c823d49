//! What a rule does with a request, and how ELB writes that.

use std::collections::BTreeMap;

use aws_sdk_elasticloadbalancingv2::types::{self as sdk, Action, ActionTypeEnum, RedirectActionStatusCodeEnum};
use serde::Serialize;

use super::login;
use crate::model::config::ClientSecret;
use crate::model::login::Login;
use crate::model::wanted::{Redirect, Response, Rewrite};
use crate::resources::common::text;

/// By target group ARN.
pub type Weights = BTreeMap<String, i32>;
pub const ALL_TRAFFIC: i32 = 100;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Forward(Weights),
    RedirectToHttps(i32),
    Redirect(Redirect),
    Respond(Response),
    /// Only ever read, never wanted.
    Other,
}

impl Effect {
    pub fn of_redirect(redirect: Redirect) -> Self {
        match redirect.port.parse() {
            Ok(port) if redirect == Redirect::to_https(port) => Self::RedirectToHttps(port),
            _ => Self::Redirect(redirect),
        }
    }
}

/// All that ELB replaces together.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleActions {
    pub login: Option<Login>,
    /// Without one, a login keeps the secret that it has.
    pub client_secret: Option<ClientSecret>,
    pub effect: Effect,
    /// Whether one of its target groups may be sticky.
    pub is_sticky: bool,
}

impl RuleActions {
    pub(super) fn to_request(&self) -> Vec<Action> {
        let first = self.login.as_ref().map(|it| login::to_request(it, self.client_secret.as_ref()).order(1));
        let last = self.last().map(|action| action.set_order(first.as_ref().map(|_| 2)));
        first.into_iter().chain(last).map(|action| action.build()).collect()
    }

    fn last(&self) -> Option<sdk::builders::ActionBuilder> {
        let of = |kind| Action::builder().r#type(kind);
        let redirect = |to: Redirect| {
            let status = if to.is_permanent {
                RedirectActionStatusCodeEnum::Http301
            } else {
                RedirectActionStatusCodeEnum::Http302
            };
            let config = sdk::RedirectActionConfig::builder().protocol(to.protocol).host(to.host).port(to.port);
            of(ActionTypeEnum::Redirect)
                .redirect_config(config.path(to.path).query(to.query).status_code(status).build())
        };
        Some(match self.effect.clone() {
            Effect::Forward(weights) => {
                // ELB insists on this beside a sticky group. It is as short as can be, so that the weights decide.
                let stickiness = sdk::TargetGroupStickinessConfig::builder().enabled(true).duration_seconds(1).build();
                let stickiness = (self.is_sticky && weights.len() > 1).then_some(stickiness);
                let group =
                    |(arn, weight)| sdk::TargetGroupTuple::builder().target_group_arn(arn).weight(weight).build();
                let config = sdk::ForwardActionConfig::builder()
                    .set_target_groups(Some(weights.into_iter().map(group).collect()));
                of(ActionTypeEnum::Forward)
                    .forward_config(config.set_target_group_stickiness_config(stickiness).build())
            }
            Effect::RedirectToHttps(port) => redirect(Redirect::to_https(port)),
            Effect::Redirect(to) => redirect(to),
            Effect::Respond(Response { status_code, content_type, body }) => {
                let config =
                    sdk::FixedResponseActionConfig::builder().status_code(status_code).content_type(content_type);
                let config = config.set_message_body((!body.is_empty()).then_some(body));
                of(ActionTypeEnum::FixedResponse).fixed_response_config(config.build())
            }
            Effect::Other => return None,
        })
    }
}

pub(super) fn read(actions: &[Action]) -> (Option<Login>, Effect) {
    (actions.iter().find_map(login::read), actions.iter().find_map(effect).unwrap_or(Effect::Other))
}

fn effect(action: &Action) -> Option<Effect> {
    match action.r#type()? {
        ActionTypeEnum::Forward => {
            Some(Effect::Forward(match action.forward_config().map(|it| it.target_groups()).unwrap_or_default() {
                [] => Weights::from([(action.target_group_arn()?.into(), ALL_TRAFFIC)]),
                [only] if only.weight() != Some(0) => Weights::from([(text(only.target_group_arn()), ALL_TRAFFIC)]),
                groups => {
                    groups.iter().map(|group| (text(group.target_group_arn()), group.weight().unwrap_or(1))).collect()
                }
            }))
        }
        ActionTypeEnum::Redirect => {
            let to = action.redirect_config()?.clone();
            let unchanged = Redirect::of(&Default::default());
            Some(Effect::of_redirect(Redirect {
                protocol: to.protocol.unwrap_or(unchanged.protocol),
                host: to.host.unwrap_or(unchanged.host),
                port: to.port.unwrap_or(unchanged.port),
                path: to.path.unwrap_or(unchanged.path),
                query: to.query.unwrap_or(unchanged.query),
                is_permanent: to.status_code == Some(RedirectActionStatusCodeEnum::Http301),
            }))
        }
        ActionTypeEnum::FixedResponse => {
            let response = action.fixed_response_config()?;
            Some(Effect::Respond(Response {
                status_code: text(response.status_code()),
                content_type: response.content_type().unwrap_or("text/plain").into(),
                body: text(response.message_body()),
            }))
        }
        _ => None,
    }
}

pub(super) fn to_transforms(rewrite: Option<&Rewrite>) -> Option<Vec<sdk::RuleTransform>> {
    let Rewrite { regex, replace } = rewrite?;
    let rewrite = sdk::RewriteConfig::builder().regex(regex).replace(replace).build();
    let config = sdk::UrlRewriteConfig::builder().rewrites(rewrite).build();
    Some(vec![
        sdk::RuleTransform::builder().r#type(sdk::TransformTypeEnum::UrlRewrite).url_rewrite_config(config).build(),
    ])
}

/// Any other transform reads as an empty rewrite, which is never wanted.
pub(super) fn read_rewrite(transforms: &[sdk::RuleTransform]) -> Option<Rewrite> {
    let only = match transforms {
        [] => return None,
        [transform] => transform.url_rewrite_config().and_then(|config| config.rewrites().first()),
        _ => None,
    };
    Some(only.map(|it| Rewrite { regex: text(it.regex()), replace: text(it.replace()) }).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_means_the_same_with_what_elb_fills_in() {
        let forward = || Action::builder().r#type(ActionTypeEnum::Forward).target_group_arn("group");
        let only = sdk::TargetGroupTuple::builder().target_group_arn("group").weight(1).build();
        let sticky = sdk::TargetGroupStickinessConfig::builder().enabled(false).build();
        let filled = sdk::ForwardActionConfig::builder().target_groups(only).target_group_stickiness_config(sticky);
        let redirect = |to| Action::builder().r#type(ActionTypeEnum::Redirect).redirect_config(to);
        let https = || {
            let permanent = RedirectActionStatusCodeEnum::Http301;
            sdk::RedirectActionConfig::builder().protocol("HTTPS").port("443").status_code(permanent)
        };
        let to_group = Effect::Forward(Weights::from([("group".into(), ALL_TRAFFIC)]));
        let to_https = Effect::RedirectToHttps(443);
        let elsewhere = Effect::Redirect(Redirect { host: "elsewhere.example.com".into(), ..Redirect::to_https(443) });
        for (action, meaning) in [
            (forward(), to_group.clone()),
            (forward().forward_config(filled.build()).order(1), to_group),
            (redirect(https().build()), to_https.clone()),
            (redirect(https().host("#{host}").path("/#{path}").query("#{query}").build()), to_https),
            (redirect(https().host("elsewhere.example.com").build()), elsewhere),
        ] {
            assert_eq!(read(&[action.build()]), (None, meaning));
        }
    }
}
