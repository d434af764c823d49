use proptest::collection::btree_map;
use proptest::prelude::*;

use super::fixture::*;
use crate::model::tags::{self, Retag, Tags};

fn retagged(mut live: Tags, wanted: &Tags) -> Tags {
    let Retag { remove, set } = Retag::between(&live, wanted);
    live.retain(|key, _| !remove.contains(key));
    live.extend(set);
    live
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn an_edit_ends_like_a_fresh_start_and_spares_other_peoples_tags(
        before in btree_map("[a-e]", "[xy]", 0..5),
        after in btree_map("[a-e]", "[xy]", 0..5),
    ) {
        let beside: Tags = yaml("{backup: daily, ecs-operator.dev/created-by: uid}");
        let live = |user_tags| tags::managed(&owner("shop/web"), user_tags).into_iter().chain(beside.clone()).collect::<Tags>();
        let wanted = tags::managed(&owner("shop/web"), &after);
        prop_assert_eq!(retagged(live(&before), &wanted), live(&after));
        prop_assert!(Retag::between(&live(&after), &wanted).is_empty());
    }
}

#[test]
fn a_user_tag_cannot_stand_for_one_of_the_operators() {
    let live = Tags::from([
        (tags::HOLDER.into(), "uid".into()),
        (tags::USER_TAGS.into(), tags::digest_list([&tags::HOLDER.to_owned()])),
    ]);
    assert_eq!(Retag::between(&live, &Tags::new()).remove, [tags::USER_TAGS]);
}

#[test]
fn the_list_of_user_tags_fits_into_a_tag() {
    let most = (0..tags::MAX_USER_TAGS).map(|n| (n.to_string(), String::new())).collect();
    assert!(tags::managed(&owner("shop/web"), &most)[tags::USER_TAGS].len() <= 256);
}

#[test]
fn a_services_tags_go_over_the_environments() {
    assert_eq!(revision("tags: {a: own}", "tags: {a: shared, b: shared}").tags, yaml("{a: own, b: shared}"));
    assert_refused(
        try_stack(&spec("tags: {Team: a}"), &resolved_environment("tags: {team: b}")),
        "spec.tags: only in case",
    );
}

#[test]
fn only_all_of_an_owners_tags_make_a_thing_its_own() {
    let web = owner("shop/web");
    assert!(web.owns(&web.tags()));
    assert!(!web.owns(&web.shared().tags()) && !web.shared().owns(&web.tags()));
    for key in web.tags().into_keys() {
        let mut tags = web.tags();
        tags.insert(key, "other".into());
        assert!(!web.owns(&tags) && !web.shared().owns(&tags), "{tags:?}");
    }
}
