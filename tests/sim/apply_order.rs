//! Tools that deploy from Git apply manifests in an order of their own.

use itertools::Itertools;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn manifests_can_be_applied_in_any_order() {
    let t = Test::setup().without_environment().start().await;
    let kinds = ["EcsService", "EcsEnvironment", "ConfigMap"];

    let each_order = kinds.into_iter().permutations(kinds.len()).enumerate().map(async |(index, order)| {
        let name = format!("order-{index}");
        let service = t.service_named(&name);
        for kind in order {
            match kind {
                "EcsService" => {
                    let containers =
                        json!([{"name": "it", "image": "example/it:1", "envFrom": [{"configMapRef": {"name": name}}]}]);
                    t.worker(&name, json!({"environmentName": name, "containers": containers})).await.observed().await;
                }
                "EcsEnvironment" => drop(t.environment(&name, "").await),
                _ => drop(t.config_map(&name, "A: a").await),
            }
        }
        let definition = t.task_definition(&service.ready().await).await;
        assert_eq!(definition["containerDefinitions"][0]["environment"], json!([{"name": "A", "value": "a"}]));
        // Helm and Flux would have given up at the first.
        assert!(!service.history().iter().any(|state| state.is("Stalled")), "{name} stalled");
    });
    // Whatever AWS holds when the first service is applied counts as foreign, so record that first.
    t.record_baseline().await;
    futures::future::join_all(each_order).await;

    t.finish().await;
}
