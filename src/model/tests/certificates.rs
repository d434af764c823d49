use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::model::certificates::{IssuedName, Names, Owned, Requests, State, choose, most_needed};
use crate::model::environment::Zone;

fn name_for(host: &str) -> IssuedName {
    let domain = host.rsplit('.').take(2).collect_vec().into_iter().rev().join(".");
    IssuedName::of(host, &Zone { id: domain.clone(), domain, is_private: false })
}

fn names(text: &str) -> Names {
    text.split(' ').map(String::from).collect()
}

fn owned(text: &str, state: State) -> Owned {
    Owned { arn: text.into(), names: names(text), state }
}

#[test]
fn a_host_shares_a_wildcard_with_its_siblings() {
    for (host, expected) in [("a.x.io", "*.x.io"), ("*.x.io", "*.x.io"), ("a.b.x.io", "*.b.x.io"), ("x.io", "x.io")] {
        assert_eq!(name_for(host).name, expected);
    }
}

#[test]
fn what_exists_is_kept_and_a_failed_bundle_is_split() {
    let long = format!("{}.x.io", "b".repeat(62));
    for (hosts, have, expected) in [
        ("a.x.io b.x.io x.io", vec![], vec!["*.x.io", "x.io"]),
        ("a.x.io", vec![owned("*.x.io x.io", State::Issued)], vec!["*.x.io x.io"]),
        ("a.x.io", vec![owned("*.x.io", State::Issued), owned("*.x.io x.io", State::Pending)], vec!["*.x.io"]),
        ("a.x.io x.io", vec![owned("*.x.io x.io", State::Failed)], vec!["*.x.io", "x.io"]),
        (&format!("a.{long}"), vec![], vec![&format!("*.{long} x.io")]),
    ] {
        let wanted = hosts.split(' ').map(name_for).collect();
        assert_eq!(choose(&wanted, &have), expected.into_iter().map(names).collect_vec(), "{hosts}");
    }
}

#[test]
fn a_hundred_names_that_come_one_by_one_fit_a_load_balancer_at_one_request_each() {
    let (mut wanted, mut have) = (BTreeSet::new(), Vec::new());
    for number in 0..100 {
        wanted.insert(name_for(&format!("www.team-{number}.x.io")));
        let chosen = choose(&wanted, &have);
        let new = chosen.into_iter().filter(|names| have.iter().all(|it: &Owned| it.names != *names)).collect_vec();
        assert!(matches!(&new[..], [names] if names.len() <= 10), "{new:?}");

        have.push(owned(&new[0].iter().join(" "), State::Issued));
        assert!(have.len() <= 25);
        let kept = choose(&wanted, &have);
        have.retain(|it| kept.contains(&it.names));
        assert!(have.len() == kept.len() && have.len() <= most_needed(wanted.iter()), "{have:?}");
    }
}

#[test]
fn no_certificate_has_names_from_two_zones() {
    let hosts = itertools::iproduct!(0..7, ["x.io", "y.io"]).map(|(number, zone)| format!("a.{number}.{zone}"));
    let chosen = choose(&hosts.map(|host| name_for(&host)).collect(), &[]);
    assert_eq!(chosen.iter().map(|it| it.iter().filter(|name| name.ends_with("x.io")).count()).collect_vec(), [7, 0]);
    let apart = (0..30).map(|number| name_for(&format!("www.zone-{number}.io"))).collect_vec();
    assert_eq!(most_needed(apart.iter()), 30);
}

#[test]
fn a_repeated_request_has_the_same_token_for_less_than_an_hour() {
    let (wanted, start) = (names("*.x.io"), Timestamp::constant(1_900_000_000, 0));
    let first = Requests::default().after(&[&wanted], start);
    let token = |minutes| first.after(&[&wanted], start + SignedDuration::from_mins(minutes)).token(&wanted, &"prod");
    assert!(token(0).is_some() && token(0) == token(50) && token(0) != token(60));
    assert_eq!(first.after(&[], start).token(&wanted, &"prod"), None);
}

#[test]
fn a_year_of_asking_without_pause_takes_a_third_of_the_quota() {
    let (mut requests, mut sent) = (Requests::default(), 0);
    for hour in 0..365 * 24 {
        let wanted = (0..3).map(|index| names(&format!("{hour}.{index}.x.io"))).collect_vec();
        let now = Timestamp::constant(1_900_000_000, 0) + SignedDuration::from_hours(hour);
        requests = requests.after(&wanted.iter().collect_vec(), now);
        sent += wanted.iter().filter_map(|names| requests.token(names, &"prod")).count();
    }
    assert!((1_500..1_650).contains(&sent), "{sent}");
}
