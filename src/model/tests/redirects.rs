use itertools::Itertools;

use crate::api::Kind;
use crate::model::needs::Address;
use crate::model::redirects::Demand;
use crate::model::stack::Id;
use crate::model::wanted::RuleAction;

/// Each address is `HOST/PATH`, where the host may be empty.
fn rules(redirected: &str, exempt: &str) -> String {
    let split = |address: &str| {
        let (host, path) = address.split_at(address.find('/').unwrap());
        (Some(host.to_owned()).filter(|host| !host.is_empty()), path.to_owned())
    };
    let demand = Demand {
        redirected: redirected
            .split_whitespace()
            .map(split)
            .map(|(host, path)| ((Vec::from_iter(host), path), true))
            .collect(),
        exempt: exempt.split_whitespace().map(split).map(|(host, path)| Address::plain(host, &path)).collect(),
    };
    let rules = demand.rules(&Id::new(Kind::LoadBalancer, "public"));
    assert_eq!(rules.len(), demand.rule_count());
    let mark = |action: &RuleAction| if matches!(action, RuleAction::Respond(_)) { "not " } else { "" };
    rules.iter().map(|rule| format!("{}{}{}", mark(&rule.action), rule.hosts.join(","), rule.path)).join(" ")
}

#[test]
fn one_rule_redirects_as_much_as_it_may() {
    for (redirected, exempt, expected) in [
        ("a.x.io/a a.x.io/b", "", "a.x.io/"),
        ("a.x.io/ b.x.io/ c.y.io/", "", "*.x.io/ c.y.io/"),
        ("x.io/ a.x.io/", "", "*.x.io,x.io/"),
        ("/a b.x.io/", "", "/"),
        ("a.x.io/ b.x.io/", "c.x.io/", "a.x.io/ b.x.io/"),
        ("a.x.io/ b.x.io/ d.x.io/", "c.x.io/", "not c.x.io/ *.x.io/"),
        ("a.x.io/ b.x.io/ d.x.io/", "*.eu.x.io/", "a.x.io/ b.x.io/ d.x.io/"),
        ("a.x.io/a", "a.x.io/b", "a.x.io/a"),
        ("a.x.io/a /c", "/b", "/c a.x.io/a"),
    ] {
        assert_eq!(rules(redirected, exempt), expected, "{redirected} beside {exempt}");
    }
}
