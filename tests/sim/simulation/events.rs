//! What goes wrong with events, until something else does.

use std::time::Duration;

use sandbox::aws::{Delivery, REGION};

use super::Simulation;
use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventTrouble {
    AllLost,
    SomeLost,
    /// They are also repeated.
    Reordered,
    /// Once, it says of every resource that someone has deleted it.
    Forged,
    Over,
}

impl EventTrouble {
    pub const ALL: [Self; 5] = [Self::AllLost, Self::SomeLost, Self::Reordered, Self::Forged, Self::Over];
}

impl Simulation {
    pub async fn trouble_events(&self, trouble: EventTrouble) {
        let (lost, repeated, longest_delay) = match trouble {
            EventTrouble::AllLost => (1.0, 0.0, Duration::ZERO),
            EventTrouble::SomeLost => (0.4, 0.2, Duration::from_secs(10)),
            EventTrouble::Reordered => (0.0, 0.5, Duration::from_secs(90)),
            EventTrouble::Over => (0.0, 0.0, Duration::ZERO),
            EventTrouble::Forged => return self.forge_events().await,
        };
        self.t.aws.configure(|settings| settings.event_delivery = Delivery { lost, repeated, longest_delay });
    }

    async fn forge_events(&self) {
        let resources = Vec::from_iter(self.objects().iter().flat_map(State::resources));
        let ids = Value::from_iter(resources.iter().map(|resource| resource.id.clone()));
        let mut events = vec![(
            "AWS API Call via CloudTrail",
            json!({"eventSource": "ecs.amazonaws.com", "eventName": "DeleteService", "requestParameters": ids}),
        )];
        for service in resources.iter().filter(|resource| resource.kind == "Service") {
            let task =
                json!({"clusterArn": service.id.split('/').nth(1), "group": format!("service:{}", service.name)});
            events.push(("ECS Task State Change", task));
        }
        for (kind, detail) in events {
            let account = self.t.aws.account_id();
            let body = json!({"source": "aws.ecs", "detail-type": kind, "account": account, "region": REGION, "detail": detail});
            let message = json!({"QueueUrl": self.scenery.get("QUEUE"), "MessageBody": body.to_string()});
            // A shrunk sequence may have no queue.
            self.t.aws.call("sqs", "SendMessage", message).await.ok();
        }
    }
}
