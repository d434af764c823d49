//! Routes with a login, which nothing gets round.

use super::*;
use crate::simulation::CRASHING_IMAGE;

const OIDC: &str = "auth: {oidc: {issuer: 'https://id.test', authorizationEndpoint: 'https://id.test/auth', \
    tokenEndpoint: 'https://id.test/token', userInfoEndpoint: 'https://id.test/me', clientId: web, \
    clientSecret: {secretKeyRef: {name: login, key: secret}}}}";
const COGNITO: &str = "auth: {cognito: {userPoolArn: 'arn:aws:cognito-idp:$REGION:$ACCOUNT:userpool/pool', \
    userPoolClientId: web, userPoolDomain: shop}}";
const JWT: &str = "auth: {jwt: {issuer: 'https://id.test', jwksEndpoint: 'https://id.test/keys', \
    additionalClaims: [{name: aud, values: [shop, blog]}]}}";
const MAIN: &str = "{name: main, hosts: [www.example.com]}";
const BEHIND_LOGIN: &str = "default/web over TLS after a login";
/// It has pages that only a login keeps private.
const TRUSTING_IMAGE: &str = "example/trusting:1";

async fn start_with_secret(environment: &str) -> Simulation {
    let sim = start(environment).await;
    sim.t.secret("login", "secret: first-value").await;
    sim
}

fn admin(auth: &str) -> String {
    format!("{{name: admin, hosts: [www.example.com], paths: [/admin], {auth}}}")
}

/// Whether the trusting image is reached without a login, over HTTP or HTTPS, by the host or a preview's.
fn follow_exposure(sim: &Simulation) -> Findings {
    sim.follow(|aws| {
        let urls = itertools::iproduct!(["http", "https"], ["www", "next"]);
        let mut urls = urls.map(|(scheme, name)| format!("{scheme}://{name}.example.com/admin/users"));
        let is_open = |it: Delivery| it.login.is_none() && it.recipients.iter().any(|it| it.image() == TRUSTING_IMAGE);
        urls.find(|url| is_open(aws.send(&get(url)))).unwrap_or("closed".into())
    })
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_login_guards_its_route_alone() {
    let sim = start_with_secret(CERTIFIED).await;
    let exposure = follow_exposure(&sim);

    for auth in [OIDC, COGNITO, JWT, OIDC] {
        let spec = with_image(routes(&format!("{MAIN}, {}", admin(auth))), TRUSTING_IMAGE);
        sim.apply_as_planned(Test::service_manifest(WEB, spec)).await;
        assert_eq!(sim.fetch("http://www.example.com/admin"), BEHIND_LOGIN);
        assert_eq!(sim.fetch("http://www.example.com/shop"), "default/web over TLS");
    }

    sim.finish().await;
    assert_eq!(exposure.all(), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_login_comes_before_the_first_task_that_relies_on_it_and_goes_after_the_last() {
    for (before, after) in [
        (MAIN.to_owned(), format!("{MAIN}, {}", admin(OIDC))),
        (MAIN.to_owned(), format!("{{name: main, hosts: [www.example.com], {OIDC}}}")),
        (admin("stripPrefix: false"), admin(JWT)),
    ] {
        let sim = start_with_secret(CERTIFIED).await;
        sim.deploy(WEB, routes(&before)).await;
        let exposure = follow_exposure(&sim);

        sim.deploy(WEB, with_image(routes(&after), TRUSTING_IMAGE)).await;
        assert_eq!(sim.fetch("http://www.example.com/admin"), BEHIND_LOGIN);
        sim.deploy(WEB, routes(&before)).await;

        assert_eq!(sim.fetch("http://www.example.com/admin"), "default/web over TLS");
        assert_eq!(exposure.all(), ["closed"], "from {before} to {after}");
        sim.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_release_neither_removes_a_login_nor_takes_a_new_one_back() {
    let sim = start_with_secret(CERTIFIED).await;
    let guarded = format!("{MAIN}, {}", admin(OIDC));
    sim.deploy(WEB, routes(MAIN)).await;

    sim.service(WEB, with_image(routes(&guarded), CRASHING_IMAGE)).await;
    assert_eq!(sim.outcome(WEB).await, "RolledBack");
    let seen = sim.follow_url("http://www.example.com/admin");
    sim.deploy(WEB, with_image(routes(&guarded), TRUSTING_IMAGE)).await;
    sim.service(WEB, with_image(routes(MAIN), CRASHING_IMAGE)).await;
    assert_eq!(sim.outcome(WEB).await, "RolledBack");

    assert_eq!(seen.all(), [BEHIND_LOGIN]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_to_a_revision_without_the_login_keeps_it() {
    let sim = start_with_secret(CERTIFIED).await;
    sim.deploy(WEB, routes(MAIN)).await;
    sim.deploy(WEB, with_image(routes(&format!("{MAIN}, {}", admin(OIDC))), TRUSTING_IMAGE)).await;
    let seen = sim.follow_url("http://www.example.com/admin");

    sim.command("rollback", WEB).await.success();
    sim.rest().await;

    sim.t.serves(&sim.state(WEB), "example/web:1").await;
    assert_eq!(seen.all(), [BEHIND_LOGIN]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_plain_route_beside_a_login_is_no_way_round_it() {
    let sim = start_with_secret(CERTIFIED).await;
    let exposure = follow_exposure(&sim);

    let all =
        format!("{{name: main, hosts: [www.example.com], tls: Disabled}}, {}", admin(&format!("tls: Only, {OIDC}")));
    sim.deploy(WEB, with_image(routes(&all), TRUSTING_IMAGE)).await;

    assert_eq!(sim.fetch("http://www.example.com/shop"), WEB);
    assert_eq!(sim.fetch("https://www.example.com/admin"), BEHIND_LOGIN);
    sim.finish().await;
    assert_eq!(exposure.all(), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_login_gets_its_redirect_beside_a_narrower_route_that_shares_one() {
    let sim = start(CERTIFIED).await;
    let robots = "{name: robots, hosts: [www.example.com], paths: [/robots.txt], \
        respond: {statusCode: 200, body: none, contentType: text/plain}}";
    sim.deploy(WEB, routes(&format!("{MAIN}, {robots}"))).await;

    sim.deploy(WEB, routes(&format!("{{name: main, hosts: [www.example.com], {COGNITO}}}, {robots}"))).await;

    assert!(sim.state(WEB).is_ready());
    assert_eq!(sim.fetch("http://www.example.com/shop"), BEHIND_LOGIN);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_login_is_closed_while_its_certificate_is_pending() {
    let sim = start_with_secret(ISSUING).await;
    sim.t.aws.configure(|aws| aws.undelegated_zones = ["example.com".into()].into());
    let exposure = follow_exposure(&sim);

    sim.service(WEB, with_image(routes(&format!("{MAIN}, {}", admin(OIDC))), TRUSTING_IMAGE)).await;
    sim.pass(Duration::from_mins(15)).await;
    assert_eq!(sim.fetch("http://www.example.com/shop"), WEB);
    assert_eq!(sim.fetch("http://www.example.com/admin"), "403 This address needs HTTPS.");

    sim.t.aws.configure(|aws| aws.undelegated_zones.clear());
    assert_eq!(sim.outcome(WEB).await, "Ready");
    assert_eq!(sim.fetch("http://www.example.com/admin"), BEHIND_LOGIN);
    sim.finish().await;
    assert_eq!(exposure.all(), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_login_that_could_be_lost_or_bypassed_is_refused() {
    let sim = start_with_secret(CERTIFIED).await;
    let shifting = json!({"deployment": {"strategy": "BlueGreen"}});

    for (spec, expected) in [
        (routes(&admin(&format!("tls: Disabled, {OIDC}"))), "needs a route with TLS"),
        (merged(routes(&admin(OIDC)), shifting.clone()), "Rolling"),
        (merged(routes(&admin(&format!("preview: {{hosts: [next.example.com]}}, {OIDC}"))), shifting), "Rolling"),
    ] {
        sim.service(WEB, spec).await;
        sim.assert_outcome(WEB, "InvalidSpec", expected).await;
    }

    assert_eq!(sim.owned("ListenerRule"), []);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_login_that_someone_removes_is_put_back() {
    let sim = start_with_secret(CERTIFIED).await;
    sim.deploy(WEB, routes(&admin(OIDC))).await;
    let rule = sim.owned("ListenerRule").into_iter().find(|it| it.name.contains(":443 ")).unwrap();

    let open = json!([{"Type": "forward", "TargetGroupArn": sim.state(WEB).id("TargetGroup")}]);
    sim.drift("elbv2", "ModifyRule", json!({"RuleArn": rule.id, "Actions": open})).await;

    assert_eq!(sim.fetch("https://www.example.com/admin"), BEHIND_LOGIN);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_client_secret_is_rotated_without_a_rollout_and_appears_nowhere() {
    let sim = start_with_secret(CERTIFIED).await;
    let service = sim.deploy(WEB, routes(&admin(OIDC))).await;
    let (seen, tasks) = (sim.follow_url("https://www.example.com/admin"), sim.t.task_arns(&sim.state(WEB)).await);
    let secrets = || sim.t.aws.view(|aws| aws.client_secrets().join(" "));
    assert_eq!(secrets(), "first-value");

    sim.t.secret("login", json!({"secret": "second-value\n"})).await;
    sim.until("the new secret", || secrets() == "second-value").await;
    let edited = Test::service_manifest(WEB, routes(&admin(&OIDC.replace("clientId: web", "clientId: other"))));
    let planned = sim.forecast(&edited).await.objects;

    assert_eq!(seen.all(), [BEHIND_LOGIN]);
    assert_eq!(sim.t.task_arns(&sim.state(WEB)).await, tasks);
    let (events, revisions) = (service.events().await, sim.t.api_server().objects("controllerrevisions"));
    let everything = format!(
        "{planned:?} {events:?} {revisions:?} {:?} {:?} {}",
        service.history(),
        sim.t.aws.snapshot(),
        sim.t.operator().log()
    );
    assert!(
        everything.contains("id.test") && !everything.contains("first-value") && !everything.contains("second-value")
    );
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_login_outlasts_its_secret() {
    let sim = start(CERTIFIED).await;
    sim.service(WEB, routes(&admin(OIDC))).await;
    sim.pass(Duration::from_mins(5)).await;
    assert!(sim.state(WEB).mentions("Secret login does not exist"), "{:?}", sim.state(WEB).conditions());

    let secret = sim.t.secret("login", "secret: first-value").await;
    sim.until("it to be Ready", || sim.state(WEB).is_ready()).await;
    let seen = sim.follow_url("https://www.example.com/admin");
    secret.delete().await;
    sim.pass(Duration::from_mins(15)).await;

    assert_eq!(seen.all(), [BEHIND_LOGIN]);
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_release_leaves_the_old_ways_round_closed_and_the_new_login_in_place() {
    let sim = start_with_secret(CERTIFIED).await;
    let plain = "{name: main, hosts: [www.example.com], tls: Disabled}";
    let first = format!("{plain}, {}", admin(&format!("tls: Only, {OIDC}")));
    sim.deploy(WEB, with_image(routes(&first), TRUSTING_IMAGE)).await;
    let exposure = follow_exposure(&sim);

    for failing in [first.replace("/admin", "/manage"), first.replace("clientId: web", "clientId: other")] {
        sim.service(WEB, with_image(routes(&failing), CRASHING_IMAGE)).await;
        assert_eq!(sim.outcome(WEB).await, "RolledBack");
    }
    assert!(
        sim.owned("ListenerRule")
            .iter()
            .any(|it| it.config["Actions"][0]["AuthenticateOidcConfig"]["ClientId"] == "other")
    );

    // The old plain rule would lead to tasks that take the whole host to be behind the login.
    sim.service(WEB, routes(&format!("{{hosts: [www.example.com], tls: Only, {OIDC}}}"))).await;
    sim.assert_outcome(WEB, "InvalidSpec", "without the login").await;
    sim.finish().await;
    assert_eq!(exposure.all(), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_login_goes_when_the_spec_follows_a_rollback() {
    let sim = start_with_secret(CERTIFIED).await;
    sim.deploy(WEB, routes(MAIN)).await;
    sim.deploy(WEB, with_image(routes(&format!("{MAIN}, {}", admin(OIDC))), TRUSTING_IMAGE)).await;
    sim.command("rollback", WEB).await.success();
    sim.rest().await;

    sim.deploy(WEB, routes(MAIN)).await;

    assert_eq!(sim.fetch("https://www.example.com/admin"), "default/web over TLS");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_login_on_a_wildcard_takes_nothing_from_a_narrower_one() {
    let sim = start_with_secret(CERTIFIED).await;
    sim.deploy("default/europe", routes("{hosts: ['*.eu.example.com'], certificateArns: [$CERTIFICATE_B]}")).await;

    sim.service(WEB, routes(&format!("{{hosts: ['*.example.com'], {JWT}}}"))).await;

    sim.assert_outcome(WEB, "Conflict", "*.eu.example.com").await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_with_a_login_swaps_paths_with_one_that_has_none() {
    let sim = start_with_secret(CERTIFIED).await;

    for (guarded, open) in [("/a", "/b"), ("/b", "/a")] {
        sim.service(WEB, routes(&format!("{{hosts: [www.example.com], paths: [{guarded}], {OIDC}}}"))).await;
        sim.service("default/api", routes(&format!("{{hosts: [www.example.com], paths: [{open}]}}"))).await;
        assert_eq!([sim.outcome(WEB).await, sim.outcome("default/api").await], ["Ready", "Ready"]);
    }

    assert_eq!(sim.fetch("http://www.example.com/a"), "default/api over TLS");
    assert_eq!(sim.fetch("http://www.example.com/b"), BEHIND_LOGIN);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn routes_that_differ_only_in_their_port_each_have_their_own_login() {
    let sim = start_with_secret(CERTIFIED).await;
    let route = |port: u16, auth| {
        format!("{{name: p{port}, hosts: [www.example.com], tls: Only, listenerPort: {port}, {auth}}}")
    };

    sim.deploy(WEB, routes(&format!("{}, {}", route(443, OIDC), route(8443, JWT)))).await;

    let login_at = |url| sim.t.aws.view(|aws| aws.send(&get(url)).login.unwrap());
    assert_eq!(
        ["https://www.example.com", "https://www.example.com:8443"].map(login_at),
        ["authenticate-oidc", "jwt-validation"]
    );
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn new_tasks_do_not_start_while_their_login_has_no_room() {
    let sim = start_with_secret(CERTIFIED).await;
    sim.kill_operator();
    sim.t.aws.configure(|aws| aws.rules_per_load_balancer = 2);
    let main = "{name: main, hosts: [www.example.com], tls: Only}";
    sim.deploy(WEB, routes(&format!("{main}, {{name: old, hosts: [old.example.com], tls: Only}}"))).await;
    let exposure = follow_exposure(&sim);

    let guarded = format!("{main}, {}", admin(&format!("tls: Only, {OIDC}")));
    sim.service(WEB, with_image(routes(&guarded), TRUSTING_IMAGE)).await;
    sim.pass(Duration::from_mins(10)).await;

    assert!(sim.state(WEB).mentions("must not start without its login"), "{:#?}", sim.state(WEB).conditions());
    assert_eq!(exposure.all(), ["closed"]);
    sim.delete_everything().await;
}

#[tokio::test(start_paused = true)]
async fn a_login_holds_while_its_service_moves_to_another_name() {
    let sim = start_with_secret(CERTIFIED).await;
    let spec = with_image(routes(&format!("{MAIN}, {}", admin(OIDC))), TRUSTING_IMAGE);
    sim.deploy(WEB, spec.clone()).await;
    let exposure = follow_exposure(&sim);

    sim.service(WEB, merged(spec.clone(), json!({"movedTo": {"name": "shop"}}))).await;
    sim.deploy("default/shop", merged(spec, json!({"movedFrom": {"name": "web"}}))).await;

    assert_eq!(sim.fetch("http://www.example.com/admin"), "default/shop over TLS after a login");
    sim.finish().await;
    assert_eq!(exposure.all(), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_user_pool_needs_a_grant() {
    let policy = |arns: &str| {
        format!("{{{CERTIFIED}, policy: {{unrestricted: null, grants: [{{hosts: ['*'], arns: [{arns}]}}]}}}}")
    };
    let sim = start(&policy("")).await;

    sim.service(WEB, routes(&admin(COGNITO))).await;
    sim.assert_outcome(WEB, "PolicyDenied", "userpool/pool").await;

    sim.environment("default", policy("'arn:aws:cognito-idp:$REGION:$ACCOUNT:userpool/pool'")).await;
    assert_eq!(sim.outcome(WEB).await, "Ready");
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn one_login_is_no_way_round_another_in_an_edit_a_rollback_or_a_deletion() {
    let with_jwt = format!("{{name: main, hosts: [www.example.com], {JWT}}}");
    for (main, rolls_back) in [(with_jwt.as_str(), false), (&with_jwt, true), (MAIN, true)] {
        let sim = start_with_secret(CERTIFIED).await;
        sim.deploy(WEB, routes(&with_jwt)).await;
        let exposure = sim.follow(|aws| {
            let delivery = aws.send(&get("https://www.example.com/admin"));
            let arrives = delivery.recipients.iter().any(|it| it.image() == TRUSTING_IMAGE);
            (arrives && delivery.login.as_deref() != Some("authenticate-oidc")).to_string()
        });

        sim.deploy(WEB, with_image(routes(&format!("{main}, {}", admin(OIDC))), TRUSTING_IMAGE)).await;
        if rolls_back {
            sim.command("rollback", WEB).await.success();
            sim.rest().await;
            let login_at = |url| sim.t.aws.view(|aws| aws.send(&get(url)).login.unwrap());
            let urls = ["https://www.example.com/admin", "https://www.example.com/shop"];
            assert_eq!(urls.map(login_at), ["authenticate-oidc", "jwt-validation"]);
        }

        sim.finish().await;
        assert_eq!(exposure.all(), ["false"], "with {main}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_route_with_another_login_has_to_go_before_a_wider_one_comes() {
    let sim = start_with_secret(CERTIFIED).await;
    sim.deploy(WEB, routes(&admin(JWT))).await;

    sim.service(WEB, routes(&format!("{{hosts: [www.example.com], {OIDC}}}"))).await;

    sim.assert_outcome(WEB, "InvalidSpec", "keep that route in this edit").await;
    sim.deploy(WEB, routes(&format!("{{hosts: [www.example.com], {JWT}}}"))).await;
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_plain_route_gets_https_and_a_login_together_but_not_with_new_tasks() {
    let sim = start_with_secret("").await;
    sim.deploy(WEB, routes(MAIN)).await;
    let seen = sim.follow_url("http://www.example.com");
    let guarded =
        routes(&format!("{{name: main, hosts: [www.example.com], certificateArns: [$CERTIFICATE_A], {OIDC}}}"));

    sim.service(WEB, with_image(guarded.clone(), CRASHING_IMAGE)).await;
    sim.assert_outcome(WEB, "InvalidSpec", "first add auth alone").await;
    sim.deploy(WEB, guarded.clone()).await;
    sim.service(WEB, with_image(guarded, CRASHING_IMAGE)).await;
    assert_eq!(sim.outcome(WEB).await, "RolledBack");

    assert_eq!(seen.all(), [WEB, BEHIND_LOGIN]);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_deletion_opens_no_way_round_a_login_to_a_standby() {
    let sim = start_with_secret(CERTIFIED).await;
    let spec = |path: &str, image: &str| {
        let check = format!("healthCheck: {{path: {path}}}");
        let main = format!("{{name: main, hosts: [www.example.com], tls: Disabled, {check}}}");
        with_image(routes(&format!("{main}, {}", admin(&format!("tls: Only, {check}, {OIDC}")))), image)
    };
    sim.deploy(WEB, spec("/old", TRUSTING_IMAGE)).await;
    let exposure = follow_exposure(&sim);
    sim.kill_operator_after("UpdateService");
    sim.service(WEB, spec("/new", "example/web:2")).await;
    sim.until("the standby to hold the traffic", || !sim.operator_is_running()).await;

    sim.delete_everything().await;

    assert_eq!(exposure.all(), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_whose_login_someone_has_removed_holds_up_no_deletion() {
    let sim = start_with_secret(CERTIFIED).await;
    sim.deploy(WEB, routes(&admin(OIDC))).await;
    let rule = sim.owned("ListenerRule").into_iter().find(|it| it.name.contains(":443 ")).unwrap();
    sim.kill_operator();

    let open = json!([{"Type": "forward", "TargetGroupArn": sim.state(WEB).id("TargetGroup")}]);
    sim.invariants.excuses(|it| it.touch(WEB));
    sim.t.call("elbv2", "ModifyRule", json!({"RuleArn": rule.id, "Actions": open})).await;

    sim.delete_everything().await;
}
