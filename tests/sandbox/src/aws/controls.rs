//! What a test decides beyond AWS's API: how images behave, what others do, and what callers may.

use std::time::Duration;

use serde_json::Value;

use super::{
    Association, Aws, AwsError, Behaviour, Stage, audit,
    dispatch::Cause,
    ecs,
    stacks::{self, Stack},
};

impl Aws {
    /// Gives the group a network interface, so that it cannot be deleted.
    pub fn hold_security_group(&self, group_id: &str) {
        self.emulator.state.lock().script.held_groups.insert(group_id.to_owned());
    }

    pub fn release_security_group(&self, group_id: &str) {
        self.emulator.state.lock().script.held_groups.remove(group_id);
    }

    /// The ARN of each session that has been begun.
    pub fn sessions(&self) -> Vec<String> {
        self.emulator.sessions.arns()
    }

    /// Ends every session that `AssumeRole` has begun so far.
    pub fn expire_credentials(&self) {
        self.emulator.sessions.expire();
    }

    /// Someone else empties a service's token buckets and takes `share` (0 to 1) of their refill.
    pub fn use_up_rate_limits(&self, service: &str, share: f64) {
        self.emulator.limits.lock().use_up(service, share);
    }

    /// Decides what tasks do whose image matches the pattern, those already running included.
    pub fn set_image(&self, image: &str, behaviour: Behaviour) {
        self.emulator.change_everywhere(|state| {
            state.script.set_image(image, behaviour);
            state.each_region(|scope| {
                scope.checks_at_once = true;
                scope.ecs.wake_all();
                ecs::step(scope);
                audit::after_change(scope, Cause::Script);
            });
        });
    }

    /// Lets an hour pass for the tasks of `RunTask` that have stopped: ECS forgets them and their tokens.
    pub fn forget_stopped_tasks(&self) {
        self.emulator
            .change_everywhere(|state| state.each_region(|scope| ecs::forget_stopped_tasks(scope, Duration::ZERO)));
    }

    /// An alarm exists from the first time that it is set.
    pub fn set_alarm(&self, name: &str, firing: bool) {
        self.emulator.change_everywhere(|state| {
            state.script.alarms.insert(name.to_owned(), firing);
        });
    }

    /// Every deployment that reaches this stage waits there.
    pub fn pause_at(&self, stage: Stage) {
        self.emulator.change_everywhere(|state| state.script.pause = Some(stage));
    }

    pub fn resume(&self) {
        self.emulator.change_everywhere(|state| state.script.pause = None);
    }

    /// See [`Client::set_desired_count`].
    pub fn set_desired_count(&self, cluster: &str, service: &str, count: u32) -> Result<(), AwsError> {
        self.client().set_desired_count(cluster, service, count)
    }

    /// See [`Client::add_ec2_capacity`].
    pub fn add_ec2_capacity(&self, cluster: &str, instances: u32) -> Result<(), AwsError> {
        self.client().add_ec2_capacity(cluster, instances)
    }

    /// Creates or replaces a CloudFormation stack, and returns its ARN.
    pub fn put_stack(&self, name: &str, stack: Stack) -> String {
        self.client().change(|scope| {
            scope.stacks.0.insert(name.to_owned(), stack);
            stacks::arn(scope.place, name)
        })
    }

    pub fn delete_stack(&self, name: &str) {
        self.client().change(|scope| scope.stacks.0.remove(name));
    }

    /// Decides whether the Lambda function with this ARN fails the deployments that call it.
    pub fn set_hook(&self, arn: &str, fails: bool) {
        self.emulator.state.lock().script.failing_hooks.insert(arn.to_owned(), fails);
    }

    /// Others take this many of a subnet's addresses.
    pub fn occupy_addresses(&self, subnet_id: &str, count: usize) {
        self.client().change(|scope| scope.ec2.take_addresses(subnet_id, count));
    }

    /// Adds an event that was logged this long ago. The group must exist.
    pub fn put_log_event(&self, group: &str, stream: &str, age: Duration) {
        self.client().change(|scope| {
            assert!(scope.logs.has_group(group), "there is no log group {group}");
            scope.logs.write(group, stream, "an earlier line", scope.clock.millis() - age.as_millis() as i64);
        });
    }

    /// Makes all that a log group holds this much older. The group must exist.
    pub fn age_logs(&self, group: &str, by: Duration) {
        self.client().change(|scope| {
            assert!(scope.logs.has_group(group), "there is no log group {group}");
            scope.logs.age(group, by, scope.clock.millis());
        });
    }

    /// Holds every call of an SDK to an IAM policy document. `None` allows everything.
    pub fn enforce_policy(&self, policy: Option<Value>) {
        self.emulator.state.lock().access.policy = policy;
    }

    /// Holds the sessions of roles in IAM to those roles' own policies and boundaries.
    pub fn enforce_roles(&self) {
        self.emulator.state.lock().access.follows_roles = true;
    }

    /// Gives a role to the Pods of a service account, as an EKS Pod Identity association does.
    pub fn associate(&self, association: Association) {
        self.emulator.associations.lock().push(association);
    }

    /// Also holds every call of an SDK to an organisation's service control policy.
    pub fn enforce_organisation_policy(&self, policy: Option<Value>) {
        self.emulator.state.lock().access.organisation = policy;
    }

    /// Denies the IAM actions that match the pattern, whatever the policy says.
    pub fn deny(&self, action: &str) {
        self.emulator.state.lock().access.denied.insert(action.to_owned());
    }

    /// Undoes [`Aws::deny`].
    pub fn allow(&self, action: &str) {
        self.emulator.state.lock().access.denied.remove(action);
    }

    /// Decides what a task of `RunTask` does whose command begins with this word, whatever its image.
    pub fn set_command(&self, word: &str, behaviour: Behaviour) {
        self.emulator.state.lock().script.commands.insert(word.to_owned(), behaviour);
    }
}
