//! ECS and the load balancer on a clock that the test turns by hand.

mod pace;
mod refusals;
mod rollouts;
mod targets;

use std::time::Duration;

use serde_json::{Value, json};

use crate::aws::{
    Clock, Settings,
    ec2::{Group, Subnet},
    elb,
    error::Result,
    iam,
    json::{Fields, merged, stringify},
    request::{Place, Request, Service},
    state::State,
};

const BALANCER: &str = "arn:aws:elasticloadbalancing:us-east-1:1:loadbalancer/app/lb/1";

/// A cluster, and a rule that gives `blue` all the traffic and `green` none.
struct World {
    state: State,
    place: Place,
    rule: String,
}

impl World {
    fn new() -> Self {
        let mut world = Self {
            state: State::new(Clock::starting_at(jiff::Timestamp::UNIX_EPOCH), Settings::fast()),
            place: Place { account: "1".to_owned(), region: "us-east-1".to_owned() },
            rule: String::new(),
        };
        let zero = Duration::ZERO;
        world.state.settings = Settings {
            minute: zero,
            relaunch_delay: zero,
            unhealthy_time: zero,
            task_run_time: zero,
            service_draining: zero,
            ..Settings::fast()
        };

        let scope = &mut world.state.scope(&world.place);
        iam::ensure_linked_role(scope, iam::ECS);
        scope.ec2.subnets.insert(
            "subnet".to_owned(),
            Subnet {
                vpc: "vpc".to_owned(),
                zone: "a".to_owned(),
                cidr: "10.0.0.0/24".parse().unwrap(),
                is_default: false,
            },
        );
        for id in ["sg", "sg-closed"] {
            scope.ec2.groups.insert(id.to_owned(), Group::default_of("vpc", id));
        }
        scope.elb.balancers.entry(BALANCER.to_owned()).or_default().network =
            scope.ec2.network(vec!["subnet".to_owned()], vec!["sg".to_owned()]);
        for name in ["blue", "green", "unattached"] {
            scope.elb.groups.entry(name.to_owned()).or_default().description =
                json!({"TargetType": "ip", "Protocol": "HTTP", "ProtocolVersion": "HTTP1"});
        }
        let not_found = json!([{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": 404}}]);
        let listener = world.elb(
            "CreateListener",
            json!({"LoadBalancerArn": BALANCER, "Protocol": "HTTP", "Port": 80, "DefaultActions": not_found}),
        );
        let conditions = json!([{"Field": "path-pattern", "Values": ["/*"]}]);
        let rule = world.elb("CreateRule", json!({"ListenerArn": listener["Listeners"][0]["ListenerArn"], "Priority": 1, "Conditions": conditions, "Actions": forward(1, 0)}));
        world.rule = rule["Rules"][0].text("RuleArn").to_owned();
        world.ecs("CreateCluster", json!({})).unwrap();
        world
    }

    fn elb(&mut self, action: &str, params: Value) -> Value {
        let request = Request::new(Service::Elb, action, &self.place, stringify(params));
        elb::handle(&mut self.state.scope(&self.place), &request).unwrap()
    }

    fn ecs(&mut self, action: &str, params: Value) -> Result {
        let mut request = Request::new(Service::Ecs, action, &self.place, params);
        request.caller = Some("operator".to_owned());
        super::handle(&mut self.state.scope(&self.place), &request)
    }

    fn register(&mut self, image: &str) -> Value {
        let mut definition = definition();
        definition["containerDefinitions"][0]["image"] = image.into();
        self.ecs("RegisterTaskDefinition", definition).unwrap()["taskDefinition"]["taskDefinitionArn"].take()
    }

    fn create(&mut self, image: &str, changes: Value) -> Result {
        let service = json!({
            "serviceName": "web",
            "taskDefinition": self.register(image),
            "desiredCount": 2,
            "launchType": "FARGATE",
            "networkConfiguration": network("sg"),
            "loadBalancers": [binding("blue")],
            "deploymentConfiguration": {"deploymentCircuitBreaker": {"enable": true, "rollback": true}},
        });
        self.ecs("CreateService", merged(&service, changes))
    }

    fn update(&mut self, changes: Value) -> Result {
        self.ecs("UpdateService", merged(&changes, json!({"service": "web"})))
    }

    fn deploy(&mut self, image: &str) {
        let definition = self.register(image);
        self.update(json!({"taskDefinition": definition})).unwrap();
    }

    /// Steps for longer than any rollout here takes.
    fn run(&mut self) {
        (0..40).for_each(|_| self.state.step(&self.place));
    }

    fn service(&mut self) -> Value {
        self.ecs("DescribeServices", json!({"services": ["web"]})).unwrap()["services"][0].take()
    }

    /// Each deployment as "revision state running", the primary one first.
    fn deployments(&mut self) -> Vec<String> {
        let summary = |deployment: &Value| {
            let revision = deployment.text("taskDefinition").rsplit(':').next().unwrap_or_default();
            format!("{revision} {} {}", deployment.text("rolloutState"), deployment["runningCount"])
        };
        self.service().list("deployments").iter().map(summary).collect()
    }

    fn latest_status(&mut self) -> Value {
        self.ecs("ListServiceDeployments", json!({"service": "web"})).unwrap()["serviceDeployments"][0]["status"].take()
    }

    fn stopped_task(&mut self) -> Value {
        let stopped = self.ecs("ListTasks", json!({"desiredStatus": "STOPPED"})).unwrap();
        self.ecs("DescribeTasks", json!({"tasks": [stopped["taskArns"].as_array().unwrap().last()]})).unwrap()["tasks"]
            [0]
        .take()
    }

    /// Each target's state, sorted.
    fn target_states(&mut self) -> Vec<String> {
        let reply = self.elb("DescribeTargetHealth", json!({"TargetGroupArn": "blue"}));
        let targets = reply.list("TargetHealthDescriptions").iter();
        let mut states: Vec<_> = targets.map(|target| target["TargetHealth"].text("State").to_owned()).collect();
        states.sort();
        states
    }

    fn weights(&mut self) -> [u32; 2] {
        let scope = self.state.scope(&self.place);
        ["blue", "green"].map(|group| scope.elb.weight(&self.rule, group).unwrap())
    }
}

fn definition() -> Value {
    json!({
        "family": "web",
        "cpu": ".25 vCPU",
        "memory": "1 GB",
        "networkMode": "awsvpc",
        "requiresCompatibilities": ["FARGATE"],
        "containerDefinitions": [{"name": "web", "image": "good", "portMappings": [{"containerPort": 80}]}],
    })
}

fn network(group: &str) -> Value {
    json!({"awsvpcConfiguration": {"subnets": ["subnet"], "securityGroups": [group]}})
}

fn binding(group: &str) -> Value {
    json!({"targetGroupArn": group, "containerName": "web", "containerPort": 80})
}

fn forward(blue: u32, green: u32) -> Value {
    json!([{"Type": "forward", "ForwardConfig": {"TargetGroups": [{"TargetGroupArn": "blue", "Weight": blue}, {"TargetGroupArn": "green", "Weight": green}]}}])
}
