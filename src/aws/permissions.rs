//! IAM policies for the operator itself. Each kind of resource says which actions it takes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::calls;
use crate::events::rules::queue_name;
use crate::model::arn::Location;
use crate::model::{roles, tags};

/// Actions of one service, such as `ecs:CreateCluster TagResource`, and what they are allowed on.
pub type Actions = (&'static str, Scope);

/// Actions with equal scopes share a statement, which keeps the policy within IAM's limit.
#[derive(Clone, Copy)]
pub struct Scope {
    /// ARNs without `arn:PARTITION:`, with `{region}`, `{account}`, `{installation}` and `{queue}`. None stands for any.
    resources: &'static [&'static str],
    /// It is given the installation's id.
    condition: Option<fn(&str) -> Value>,
    confined: Option<Confined>,
}

/// How a [`Confinement`] narrows some actions.
#[derive(Clone, Copy)]
pub enum Confined {
    /// To roles that have, or are being given, one of its boundaries.
    ToBoundedRoles,
    /// To the installation's own roles and those that it lists.
    ToPassedRoles,
    /// They are denied.
    Wholly,
}

/// What keeps an operator that makes roles from being an administrator.
pub struct Confinement {
    pub boundaries: Vec<String>,
    /// The ARNs, which may hold wildcards, of other people's roles that tasks may have.
    pub passed_roles: Vec<String>,
}

/// Whom a policy is for.
pub struct Grantee<'a> {
    pub installation: &'a str,
    /// `*` stands for any region or account.
    pub location: &'a Location,
    /// The roles that its environments name.
    pub assumed_roles: &'a [String],
    pub confinement: Option<Confinement>,
}

/// A statement without its actions.
#[derive(PartialEq)]
struct Terms {
    effect: &'static str,
    resources: Vec<String>,
    condition: Option<Value>,
}

impl Scope {
    pub const ANY: Self = Self::of(&[]);
    pub const OWN_ROLES: Self = Self::of(&["iam::{account}:role/ecs-operator/{installation}/*"]);

    pub const fn of(resources: &'static [&'static str]) -> Self {
        Self { resources, condition: None, confined: None }
    }

    pub const fn only_if(self, condition: fn(&str) -> Value) -> Self {
        Self { condition: Some(condition), ..self }
    }

    pub const fn confined(self, confined: Confined) -> Self {
        Self { confined: Some(confined), ..self }
    }

    /// Only if the request tags the resource as this installation's.
    pub const fn being_tagged(self) -> Self {
        self.only_if(|id| json!({"StringEquals": {format!("aws:RequestTag/{}", tags::INSTALLATION): id}}))
    }

    /// Only if the resource is this installation's.
    pub const fn tagged(self) -> Self {
        self.only_if(|id| json!({"StringEquals": {format!("aws:ResourceTag/{}", tags::INSTALLATION): id}}))
    }

    fn terms(&self, grantee: &Grantee) -> Terms {
        let condition = self.condition.map(|condition| condition(grantee.installation));
        let mut terms = Terms { effect: "Allow", resources: self.arns(grantee), condition };
        match grantee.confinement.as_ref().zip(self.confined) {
            None => {}
            Some((Confinement { boundaries, .. }, Confined::ToBoundedRoles)) => {
                terms.condition.get_or_insert_default()["StringEquals"]["iam:PermissionsBoundary"] = json!(boundaries);
            }
            Some((Confinement { passed_roles, .. }, Confined::ToPassedRoles)) => {
                terms.resources = Self::OWN_ROLES.arns(grantee);
                terms.resources.extend_from_slice(passed_roles);
            }
            // A denial also holds against a policy that someone adds later.
            Some((_, Confined::Wholly)) => {
                terms = Terms { effect: "Deny", resources: Self::ANY.arns(grantee), condition: None };
            }
        }
        terms
    }

    fn arns(&self, Grantee { installation, location, .. }: &Grantee) -> Vec<String> {
        if self.resources.is_empty() {
            return vec!["*".into()];
        }
        let arn = |resource: &&str| {
            let placed = resource.replace("{region}", &location.region).replace("{account}", &location.account);
            let named = placed.replace("{installation}", installation).replace("{queue}", &queue_name(installation));
            format!("arn:{}:{named}", location.partition)
        };
        self.resources.iter().map(arn).collect()
    }
}

/// What belongs to no kind of resource: references, events, the checks before a first write, and
/// roles that AWS makes for itself.
const GENERAL: &[Actions] = &[
    ("acm:DescribeCertificate", Scope::ANY),
    ("cloudformation:DescribeStacks ListExports ListStackResources ListStacks", Scope::ANY),
    ("cloudwatch:DescribeAlarms", Scope::ANY),
    ("ec2:DescribeRouteTables DescribeSubnets DescribeVpcEndpoints DescribeVpcs", Scope::ANY),
    ("iam:GetPolicy GetRole SimulatePrincipalPolicy", Scope::ANY),
    ("sqs:GetQueueAttributes GetQueueUrl", Scope::ANY),
    ("sqs:DeleteMessage ReceiveMessage", Scope::of(&["sqs:{region}:{account}:{queue}"])),
    ("ssm:DescribeParameters", Scope::ANY),
    (
        "iam:CreateServiceLinkedRole",
        Scope::of(&["iam::{account}:role/aws-service-role/*"]).only_if(|_| {
            let services = ["ecs", "elasticloadbalancing", "ecs.application-autoscaling"];
            json!({"StringEquals": {"iam:AWSServiceName": services.map(|name| format!("{name}.amazonaws.com"))}})
        }),
    ),
];

/// The least that the operator needs.
pub fn policy(of_kinds: &[Actions], grantee: &Grantee) -> Value {
    policy_for_services(of_kinds, grantee, |_| true)
}

/// The part of [`policy`] that is about some of AWS's services, chosen by their prefixes in IAM.
pub fn policy_for_services(of_kinds: &[Actions], grantee: &Grantee, is_chosen: impl Fn(&str) -> bool) -> Value {
    let mut by_terms = Vec::<(Terms, BTreeSet<String>)>::new();
    for (actions, scope) in GENERAL.iter().chain(of_kinds) {
        let (service, names) = actions.split_once(':').unwrap_or_default();
        if !is_chosen(service) {
            continue;
        }
        let terms = scope.terms(grantee);
        let actions = names.split_whitespace().map(|name| format!("{service}:{name}"));
        match by_terms.iter_mut().find(|(known, _)| *known == terms) {
            Some((_, known)) => known.extend(actions),
            None => by_terms.push((terms, actions.collect())),
        }
    }
    let statements = joined_across_services(by_terms).into_iter().map(|(terms, actions)| {
        let mut statement = json!({"Effect": terms.effect, "Action": actions, "Resource": terms.resources});
        if let Some(condition) = terms.condition {
            statement["Condition"] = condition;
        }
        statement
    });
    let mut statements = Vec::from_iter(statements);
    if is_chosen("sts") {
        statements.extend(assuming(grantee.assumed_roles));
    }
    roles::document(&statements)
}

/// Saves room in a policy. It allows no more, since no action applies to the ARNs of another service.
fn joined_across_services(statements: Vec<(Terms, BTreeSet<String>)>) -> Vec<(Terms, BTreeSet<String>)> {
    let service = |action: &String| action.split(':').next().map(str::to_owned);
    let is_joinable = |terms: &Terms| terms.condition.is_some() && terms.resources != ["*"];
    let mut joined = Vec::<(Terms, BTreeSet<String>)>::new();
    for (terms, actions) in statements {
        let fits = |(known, known_actions): &&mut (Terms, BTreeSet<String>)| {
            (known.effect, &known.condition) == (terms.effect, &terms.condition)
                && is_joinable(known)
                && is_joinable(&terms)
                && itertools::iproduct!(known_actions.iter(), &actions).all(|(a, b)| service(a) != service(b))
        };
        match joined.iter_mut().find(fits) {
            Some((known, known_actions)) => {
                known.resources.extend(terms.resources);
                known_actions.extend(actions);
            }
            None => joined.push((terms, actions)),
        }
    }
    joined
}

/// Every call that only reads, which is enough for the commands that look at AWS. None reads a secret's value.
pub fn read_only_policy(assumed: &[String]) -> Value {
    let reads = calls::ALL.iter().filter(|call| !call.is_write() && call.action() != "GetSecretValue");
    let mut actions: BTreeSet<_> = reads.map(|call| format!("{}:{}", call.service, call.action())).collect();
    // WAF checks these when it is asked for a load balancer's web ACL.
    actions.extend(["elasticloadbalancing:GetLoadBalancerWebACL", "wafv2:GetWebACL"].map(String::from));
    // CloudFormation checks this when it is asked to describe every stack.
    actions.insert("cloudformation:ListStacks".into());
    let reading = json!({"Effect": "Allow", "Action": actions, "Resource": ["*"]});
    roles::document(&Vec::from_iter([reading].into_iter().chain(assuming(assumed))))
}

/// Pod Identity's session tags are passed on to the next role.
fn assuming(roles: &[String]) -> Option<Value> {
    let statement = json!({"Effect": "Allow", "Action": ["sts:AssumeRole", "sts:TagSession"], "Resource": roles});
    (!roles.is_empty()).then_some(statement)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What AWS needs on the side of other calls. docs/security.md says why.
    const ON_THE_SIDE: &[&str] = &[
        "cloudformation:ListStacks",
        "cloudwatch:DeleteAlarms",
        "cloudwatch:GetMetricData",
        "cloudwatch:PutMetricAlarm",
        "cognito-idp:DescribeUserPoolClient",
        "ec2:DescribeAccountAttributes",
        "ec2:DescribeAddresses",
        "ec2:DescribeAvailabilityZones",
        "ec2:DescribeInternetGateways",
        "ec2:DescribeRegions",
        "ec2:GetSecurityGroupsForVpc",
        "ec2:ValidateSecurityGroupQuotasForInterface",
        "elasticloadbalancing:CreateWebACLAssociation",
        "elasticloadbalancing:DeleteWebACLAssociation",
        "elasticloadbalancing:GetLoadBalancerWebACL",
        "elasticloadbalancing:SetWebACL",
        "iam:CreateServiceLinkedRole",
        "iam:PassRole",
        "route53:CreateHostedZone",
        "route53:ListHostedZonesByName",
        "wafv2:GetWebACL",
    ];
    /// The first needs no permission, and the rest are made by commands with the user's own credentials.
    const NOT_THE_OPERATORS: &[&str] = &[
        "sts:GetCallerIdentity",
        "ecs:DescribeServiceRevisions",
        "ecs:ExecuteCommand",
        "iam:ListRoles",
        "logs:FilterLogEvents",
        "route53:ListHostedZones",
    ];

    fn example(assumed_roles: &[String]) -> Value {
        let location =
            Location { partition: "aws-us-gov".into(), account: "123456789012".into(), region: "us-gov-west-1".into() };
        let grantee = Grantee { installation: &"i".repeat(36), location: &location, assumed_roles, confinement: None };
        policy(&crate::resources::registry::actions(), &grantee)
    }

    #[test]
    fn the_policy_allows_exactly_the_calls_that_can_be_sent() {
        let policy = example(&[]);
        let statements = policy["Statement"].as_array().unwrap().iter();
        let allowed: BTreeSet<_> = statements
            .flat_map(|it| it["Action"].as_array().unwrap())
            .map(|it| it.as_str().unwrap().to_owned())
            .collect();
        let called = calls::ALL
            .iter()
            .map(|call| format!("{}:{}", call.service, call.action().replace("DeleteMessageBatch", "DeleteMessage")))
            .filter(|call| !NOT_THE_OPERATORS.contains(&call.as_str()));
        assert_eq!(allowed, called.chain(ON_THE_SIDE.iter().map(ToString::to_string)).collect());
    }

    #[test]
    fn every_call_that_can_be_sent_is_made_somewhere() {
        fn sources(folder: &std::path::Path) -> String {
            let read = |path: std::path::PathBuf| {
                if path.is_dir() { sources(&path) } else { std::fs::read_to_string(path).unwrap() }
            };
            std::fs::read_dir(folder).unwrap().map(|entry| read(entry.unwrap().path())).collect()
        }
        let code = sources(concat!(env!("CARGO_MANIFEST_DIR"), "/src").as_ref()).replace('_', "");
        let unused: Vec<_> = calls::ALL
            .iter()
            .map(|call| call.action())
            .filter(|action| !code.contains(&format!(".{}()", action.to_lowercase())))
            .collect();
        assert_eq!(unused, [""; 0]);
    }

    #[test]
    fn only_the_operator_reads_values_and_only_those_of_its_own_copies() {
        assert!(!read_only_policy(&[]).to_string().contains("GetSecretValue"));
        let policy = example(&[]);
        let statements = policy["Statement"].as_array().unwrap().iter();
        let reading: Vec<_> = statements.filter(|it| it["Action"].to_string().contains("GetSecretValue")).collect();
        let copies = format!(
            "arn:aws-us-gov:secretsmanager:us-gov-west-1:123456789012:secret:ecs-operator/{}/*",
            "i".repeat(36)
        );
        assert_eq!(Vec::from_iter(reading.iter().map(|it| &it["Resource"])), [&json!([copies])]);
    }

    #[test]
    fn the_policy_fits_a_role_with_ten_others_to_assume() {
        let assumed = vec!["arn:aws-us-gov:iam::210987654321:role/ecs-operator".to_owned(); 10];
        let characters = example(&assumed).to_string().len();
        assert!(characters <= roles::MAX_POLICY_CHARACTERS, "{characters}");
    }
}
