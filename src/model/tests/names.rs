use std::sync::LazyLock;

use itertools::Itertools;
use proptest::prelude::*;
use regex::Regex;

use super::fixture::*;
use crate::model::names::{Owner, WorkloadName, balancing_prefix_of};
use crate::model::roles;

/// Kubernetes names, often at the longest and often starting like what AWS reserves.
const OBJECT: &str = "(sg|sg-|sg\\.|internal|internal-|internal\\.|aws)?[a-z0-9]([-.a-z0-9]{0,3}[a-z0-9]|[-.a-z0-9]{52}[a-z0-9])?|sg|internal";
const NAMESPACE: &str = "sg|aws|[a-z0-9]([-a-z0-9]{0,3}[a-z0-9]|[-a-z0-9]{61}[a-z0-9])?";

fn owners() -> impl Strategy<Value = Owner> {
    let service = proptest::option::of((NAMESPACE, OBJECT));
    ("[a-z0-9]{1,36}", OBJECT, service).prop_map(|(installation, environment, service)| Owner {
        installation,
        environment,
        workload: service.map(|(namespace, name)| WorkloadName::service(&namespace, &name)),
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_name_is_one_that_aws_accepts(owner in owners()) {
        static RULES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
            ["^[A-Za-z0-9_-]{1,255}$", "^[A-Za-z0-9_+=,.@-]{1,64}$", "^[a-z0-9][a-z0-9-]{0,30}[a-z0-9]$", "^[A-Za-z0-9._/-]{1,512}$"]
                .map(|rule| Regex::new(rule).unwrap())
        });
        let [ecs, role, elb, path] = &*RULES;
        let names = owner.names("eu-west-1");
        let balancing = names.balancing(&"public");

        prop_assert!(ecs.is_match(&names.base()) && !names.base().starts_with("sg-"));
        for purpose in [roles::EXECUTION, roles::TASK, roles::DEPLOYMENT] {
            prop_assert!(role.is_match(&names.role(purpose)));
        }
        // A load balancer's security group takes the same name.
        prop_assert!(elb.is_match(&balancing) && !balancing.starts_with("internal-") && !balancing.starts_with("sg-"));
        prop_assert!(path.is_match(&names.log_group()) && path.is_match(&names.copied_secret()));
        prop_assert!(names.description().len() <= 255);
        prop_assert_eq!(balancing_prefix_of(&balancing), names.balancing_prefix());
    }

    #[test]
    fn tags_lead_back_to_the_owner(owner in owners()) {
        prop_assert_eq!(Owner::from_tags(&owner.tags()), Some(owner));
    }
}

#[test]
fn owners_that_read_alike_get_different_names() {
    let long = |end| owner(&format!("shop/{}{end}", "x".repeat(62)));
    let owners = [
        owner("a-b/c"),
        owner("a/b-c"),
        owner("a/b.c"),
        owner("other/b-c"),
        long('1'),
        long('2'),
        Owner { environment: "test".into(), ..owner("a/b-c") },
        Owner { installation: "other".into(), ..owner("a/b-c") },
        Owner::environment("acme", "a-b-c"),
    ];
    let all = owners.iter().flat_map(|owner| {
        let (here, there) = (owner.names("eu-west-1"), owner.names("us-east-1"));
        let regional = [here.base(), here.log_group(), here.copied_secret(), here.balancing(&1), here.balancing(&2)];
        regional.into_iter().chain([here.role(roles::TASK), here.role(roles::EXECUTION), there.role(roles::TASK)])
    });
    assert_eq!(all.duplicates().collect_vec(), [""; 0]);
}
