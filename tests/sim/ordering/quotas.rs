//! Edits whose old and new parts do not fit in a quota together.

use super::*;

#[tokio::test(start_paused = true)]
async fn thirty_five_ranges_are_replaced_by_thirty_five_others() {
    let sim = Simulation::start().await;
    let admitting = |network: u8| {
        let ranges = (0..35).map(|index| json!({"cidr": format!("10.{network}.{index}.0/24")}));
        json!({"network": {"allowFrom": Value::from_iter(ranges)}})
    };
    sim.deploy(WEB, admitting(10)).await;

    sim.deploy(WEB, admitting(11)).await;

    let ingress = sim.t.ingress(&sim.state(WEB).id("SecurityGroup")).await;
    assert_eq!(ingress.iter().filter(|rule| rule.contains("from 10.11.")).count(), 35);
    assert_eq!(ingress.len(), 36);
    sim.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_fills_a_load_balancer_can_shrink() {
    let sim = Simulation::start().await;
    sim.kill_operator();
    sim.t.aws.configure(|aws| aws.rules_per_load_balancer = 4);
    let with_paths =
        |paths: &str| spec("example/web:1", 8080, &format!("{{hosts: [web.example.com], paths: {paths}}}"));
    sim.deploy(WEB, with_paths("[/a, /b, /c, /d]")).await;

    sim.deploy(WEB, with_paths("[/a, /b, /e]")).await;

    assert_eq!(sim.answer("web.example.com", "/e"), format!("{WEB} example/web:1"));
    assert!(sim.answer("web.example.com", "/c").contains("404"));
    sim.finish().await;
}
