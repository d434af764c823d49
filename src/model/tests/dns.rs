//! Which hosted zones get a host's records.

use itertools::Itertools;

use super::fixture::*;
use crate::model::environment::{ResolvedEnvironment, Zone};

#[test]
fn a_private_zone_gets_every_record_and_a_public_one_those_that_it_needs() {
    for (zones, balancer, expected) in [
        ("public:example.com private:example.com", "public", "public:example.com private:example.com"),
        ("private:example.com public:example.com", "public", "public:example.com private:example.com"),
        ("public:example.com private:example.com", "internal", "private:example.com"),
        ("public:example.com", "internal", "public:example.com"),
        ("private:example.com", "public", "private:example.com"),
        ("public:example.com public:shop.example.com", "public", "public:shop.example.com"),
        ("public:example.com private:shop.example.com", "public", "public:example.com private:shop.example.com"),
        ("public:shop.example.com private:example.com", "internal", "public:shop.example.com private:example.com"),
        ("public:op.example.com private:other.com", "public", ""),
    ] {
        let zone = |id: &str| {
            let (kind, domain) = id.split_once(':').unwrap();
            Zone { id: id.into(), domain: domain.into(), is_private: kind == "private" }
        };
        let resolved_environment =
            ResolvedEnvironment { zones: zones.split(' ').map(zone).collect(), ..resolved_environment("") };
        let fields = format!("routes: [{{hosts: [www.shop.example.com], loadBalancer: {balancer}}}]");
        let stack = try_stack(&spec(&fields), &resolved_environment).unwrap();
        let found = wanted!(stack, DnsRecord).into_iter().map(|record| record.zone_id).join(" ");
        assert_eq!(found, expected, "{zones} for {balancer}");
    }
}
