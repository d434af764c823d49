//! Things that someone else made in AWS. Each must be unchanged when the test ends.

use serde_json::{Value, json};

use super::{Test, Yaml, items, text};

pub struct ForeignLoadBalancer {
    pub security_group_id: String,
    /// HTTP on port 80, answering 404 by default.
    pub listener_arn: String,
}

impl Test {
    /// Makes a call as someone else, and records its effect as foreign.
    pub async fn foreign_call(&self, service: &str, action: &str, params: impl Yaml) -> Value {
        self.foreign(self.call(service, action, params)).await
    }

    pub async fn default_vpc(&self) -> String {
        let params = json!({"Filters": [{"Name": "is-default", "Values": ["true"]}]});
        let reply = self.call("ec2", "DescribeVpcs", params).await;
        text(&reply["vpcSet"][0]["vpcId"]).to_owned()
    }

    pub async fn subnets_of(&self, vpc_id: &str) -> Vec<String> {
        self.subnets_where("vpc-id", vpc_id).await
    }

    async fn subnets_where(&self, filter: &str, value: &str) -> Vec<String> {
        let params = json!({"Filters": [{"Name": filter, "Values": [value]}]});
        let reply = self.call("ec2", "DescribeSubnets", params).await;
        let subnets = items(&reply["subnetSet"]).iter();
        subnets.map(|subnet| text(&subnet["subnetId"]).to_owned()).collect()
    }

    /// Returns the id of a VPC with no subnets.
    pub async fn create_vpc(&self, cidr: &str) -> String {
        let reply = self.foreign_call("ec2", "CreateVpc", json!({"CidrBlock": cidr})).await;
        text(&reply["vpc"]["vpcId"]).to_owned()
    }

    /// Returns the id of a VPC with two subnets and no way out.
    pub async fn create_closed_vpc(&self) -> String {
        let vpc = self.create_vpc("10.9.0.0/16").await;
        for (zone, cidr) in [("us-east-1a", "10.9.0.0/24"), ("us-east-1b", "10.9.1.0/24")] {
            let subnet = json!({"VpcId": vpc, "CidrBlock": cidr, "AvailabilityZone": zone});
            self.foreign_call("ec2", "CreateSubnet", subnet).await;
        }
        vpc
    }

    /// Returns its id.
    pub async fn create_security_group(&self, vpc_id: &str, name: &str) -> String {
        let params = json!({"VpcId": vpc_id, "GroupName": name, "Description": "foreign"});
        let reply = self.foreign_call("ec2", "CreateSecurityGroup", params).await;
        text(&reply["groupId"]).to_owned()
    }

    /// Returns its bare id.
    pub async fn create_hosted_zone(&self, name: &str) -> String {
        let params = json!({"Name": name, "CallerReference": fastrand::u64(..).to_string()});
        let reply = self.foreign_call("route53", "CreateHostedZone", params).await;
        text(&reply["HostedZone"]["Id"]).replace("/hostedzone/", "")
    }

    /// Returns the bare id of a zone that only this VPC sees. A public one may have the same name.
    pub async fn create_private_zone(&self, name: &str, vpc_id: &str) -> String {
        let params = json!({
            "Name": name,
            "CallerReference": fastrand::u64(..).to_string(),
            "HostedZoneConfig": {"PrivateZone": true},
            "VPC": {"VPCId": vpc_id, "VPCRegion": sandbox::aws::REGION},
        });
        let reply = self.foreign_call("route53", "CreateHostedZone", params).await;
        text(&reply["HostedZone"]["Id"]).replace("/hostedzone/", "")
    }

    /// Returns the ARN of an issued certificate.
    pub async fn create_certificate(&self, domain: &str) -> String {
        self.foreign(async {
            let params = json!({"DomainName": domain, "ValidationMethod": "DNS"});
            let certificate = self.call("acm", "RequestCertificate", params).await;
            self.eventually("the certificate to be issued", async || {
                let reply = self.call("acm", "DescribeCertificate", certificate.clone()).await;
                reply["Certificate"]["Status"] == "ISSUED"
            })
            .await;
            text(&certificate["CertificateArn"]).to_owned()
        })
        .await
    }

    /// Returns the ARN of a role that ECS tasks may assume.
    pub async fn create_task_role(&self, name: &str) -> String {
        self.create_role_for("ecs-tasks.amazonaws.com", name).await
    }

    /// Returns the ARN of a role that ECS itself may assume.
    pub async fn create_ecs_role(&self, name: &str) -> String {
        self.create_role_for("ecs.amazonaws.com", name).await
    }

    async fn create_role_for(&self, service: &str, name: &str) -> String {
        let trust = json!({"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Principal": {"Service": service},
            "Action": "sts:AssumeRole",
        }]});
        let params = json!({"RoleName": name, "AssumeRolePolicyDocument": trust.to_string()});
        let reply = self.foreign_call("iam", "CreateRole", params).await;
        text(&reply["Role"]["Arn"]).to_owned()
    }

    /// An application load balancer in every zone of the default VPC.
    pub async fn create_load_balancer(&self, name: &str) -> ForeignLoadBalancer {
        let vpc = self.default_vpc().await;
        let subnets = self.subnets_where("default-for-az", "true").await;
        self.create_load_balancer_in(name, &vpc, &subnets).await
    }

    pub async fn create_load_balancer_in(&self, name: &str, vpc_id: &str, subnets: &[String]) -> ForeignLoadBalancer {
        let group = self.create_security_group(vpc_id, name).await;
        let params = json!({"Name": name, "Subnets": subnets, "SecurityGroups": [group]});
        let reply = self.foreign_call("elbv2", "CreateLoadBalancer", params).await;
        let arn = text(&reply["LoadBalancers"][0]["LoadBalancerArn"]);

        let not_found = json!({"Type": "fixed-response", "FixedResponseConfig": {
            "StatusCode": "404", "ContentType": "text/plain",
        }});
        let params = json!({
            "LoadBalancerArn": arn, "Protocol": "HTTP", "Port": 80, "DefaultActions": [not_found],
        });
        let reply = self.foreign_call("elbv2", "CreateListener", params).await;
        ForeignLoadBalancer {
            security_group_id: group,
            listener_arn: text(&reply["Listeners"][0]["ListenerArn"]).to_owned(),
        }
    }
}
