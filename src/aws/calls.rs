//! Every call that the operator can make, with the rate limit that it counts against.
//!
//! A request that is not listed here cannot be sent, and a test holds the IAM policy to this list.

use futures::future::BoxFuture;

use super::client::{Paged, Request};
use super::error::Answer;
use super::limits::Limit;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    /// The service's prefix in IAM.
    pub service: &'static str,
    builder: &'static str,
    pub limit: Limit,
}

impl Call {
    pub fn action(&self) -> &'static str {
        self.builder.trim_end_matches("FluentBuilder")
    }

    pub fn is_write(&self) -> bool {
        is_write(self.builder)
    }
}

pub(super) fn is_write(action: &str) -> bool {
    !["Describe", "Filter", "Get", "List", "Simulate"].iter().any(|verb| action.starts_with(verb))
}

macro_rules! calls {
    ($($service:literal in $sdk:ident {
        $($module:ident::$builder:ident -> $output:ident: $limit:ident $(, pages($set_token:ident, $next_token:ident))?;)*
    })*) => {
        pub const ALL: &[Call] = &[$($(<$sdk::operation::$module::builders::$builder as Request>::CALL,)*)*];

        $($(
            impl Request for $sdk::operation::$module::builders::$builder {
                type Output = $sdk::operation::$module::$output;
                const CALL: Call = Call { service: $service, builder: stringify!($builder), limit: Limit::$limit };

                fn dispatch(self) -> BoxFuture<'static, Result<Self::Output, Answer>> {
                    Box::pin(async move { self.send().await.map_err(Answer::from) })
                }
            }

            $(impl Paged for $sdk::operation::$module::builders::$builder {
                fn after(&self, page: &Self::Output) -> Option<Self> {
                    let token = page.$next_token.clone().filter(|token| !token.is_empty())?;
                    Some(self.clone().$set_token(Some(token)))
                }
            })?
        )*)*
    };
}

calls! {
    "ecs" in aws_sdk_ecs {
        create_cluster::CreateClusterFluentBuilder -> CreateClusterOutput: ClusterWrite;
        update_cluster_settings::UpdateClusterSettingsFluentBuilder -> UpdateClusterSettingsOutput: ClusterWrite;
        put_cluster_capacity_providers::PutClusterCapacityProvidersFluentBuilder -> PutClusterCapacityProvidersOutput: ClusterWrite;
        delete_cluster::DeleteClusterFluentBuilder -> DeleteClusterOutput: ClusterWrite;
        describe_clusters::DescribeClustersFluentBuilder -> DescribeClustersOutput: ClusterRead;
        list_clusters::ListClustersFluentBuilder -> ListClustersOutput: ClusterRead, pages(set_next_token, next_token);
        create_service::CreateServiceFluentBuilder -> CreateServiceOutput: ServiceWrite;
        update_service::UpdateServiceFluentBuilder -> UpdateServiceOutput: ServiceWrite;
        delete_service::DeleteServiceFluentBuilder -> DeleteServiceOutput: ServiceWrite;
        stop_service_deployment::StopServiceDeploymentFluentBuilder -> StopServiceDeploymentOutput: ServiceWrite;
        continue_service_deployment::ContinueServiceDeploymentFluentBuilder -> ContinueServiceDeploymentOutput: ServiceWrite;
        describe_services::DescribeServicesFluentBuilder -> DescribeServicesOutput: ServiceRead;
        list_services::ListServicesFluentBuilder -> ListServicesOutput: ServiceRead, pages(set_next_token, next_token);
        describe_service_deployments::DescribeServiceDeploymentsFluentBuilder -> DescribeServiceDeploymentsOutput: DeploymentRead;
        list_service_deployments::ListServiceDeploymentsFluentBuilder -> ListServiceDeploymentsOutput: DeploymentRead, pages(set_next_token, next_token);
        describe_service_revisions::DescribeServiceRevisionsFluentBuilder -> DescribeServiceRevisionsOutput: DeploymentRead;
        register_task_definition::RegisterTaskDefinitionFluentBuilder -> RegisterTaskDefinitionOutput: DefinitionWrite;
        deregister_task_definition::DeregisterTaskDefinitionFluentBuilder -> DeregisterTaskDefinitionOutput: DefinitionWrite;
        delete_task_definitions::DeleteTaskDefinitionsFluentBuilder -> DeleteTaskDefinitionsOutput: DefinitionDelete;
        describe_task_definition::DescribeTaskDefinitionFluentBuilder -> DescribeTaskDefinitionOutput: DefinitionRead;
        list_task_definitions::ListTaskDefinitionsFluentBuilder -> ListTaskDefinitionsOutput: DefinitionRead, pages(set_next_token, next_token);
        run_task::RunTaskFluentBuilder -> RunTaskOutput: TaskWrite;
        stop_task::StopTaskFluentBuilder -> StopTaskOutput: TaskWrite;
        execute_command::ExecuteCommandFluentBuilder -> ExecuteCommandOutput: TaskWrite;
        describe_tasks::DescribeTasksFluentBuilder -> DescribeTasksOutput: TaskRead;
        list_tasks::ListTasksFluentBuilder -> ListTasksOutput: TaskRead, pages(set_next_token, next_token);
        tag_resource::TagResourceFluentBuilder -> TagResourceOutput: EcsTagWrite;
        untag_resource::UntagResourceFluentBuilder -> UntagResourceOutput: EcsTagWrite;
    }
    "elasticloadbalancing" in aws_sdk_elasticloadbalancingv2 {
        create_load_balancer::CreateLoadBalancerFluentBuilder -> CreateLoadBalancerOutput: ElbIntensive;
        set_subnets::SetSubnetsFluentBuilder -> SetSubnetsOutput: ElbIntensive;
        set_ip_address_type::SetIpAddressTypeFluentBuilder -> SetIpAddressTypeOutput: ElbWrite;
        set_security_groups::SetSecurityGroupsFluentBuilder -> SetSecurityGroupsOutput: ElbWrite;
        modify_load_balancer_attributes::ModifyLoadBalancerAttributesFluentBuilder -> ModifyLoadBalancerAttributesOutput: ElbWrite;
        delete_load_balancer::DeleteLoadBalancerFluentBuilder -> DeleteLoadBalancerOutput: ElbWrite;
        describe_load_balancers::DescribeLoadBalancersFluentBuilder -> DescribeLoadBalancersOutput: ElbRead, pages(set_marker, next_marker);
        describe_load_balancer_attributes::DescribeLoadBalancerAttributesFluentBuilder -> DescribeLoadBalancerAttributesOutput: ElbRead;
        create_listener::CreateListenerFluentBuilder -> CreateListenerOutput: ElbWrite;
        modify_listener::ModifyListenerFluentBuilder -> ModifyListenerOutput: ElbWrite;
        delete_listener::DeleteListenerFluentBuilder -> DeleteListenerOutput: ElbWrite;
        add_listener_certificates::AddListenerCertificatesFluentBuilder -> AddListenerCertificatesOutput: ElbWrite;
        remove_listener_certificates::RemoveListenerCertificatesFluentBuilder -> RemoveListenerCertificatesOutput: ElbWrite;
        describe_listeners::DescribeListenersFluentBuilder -> DescribeListenersOutput: ElbRead, pages(set_marker, next_marker);
        describe_listener_certificates::DescribeListenerCertificatesFluentBuilder -> DescribeListenerCertificatesOutput: ElbRead, pages(set_marker, next_marker);
        create_rule::CreateRuleFluentBuilder -> CreateRuleOutput: ElbWrite;
        modify_rule::ModifyRuleFluentBuilder -> ModifyRuleOutput: ElbWrite;
        set_rule_priorities::SetRulePrioritiesFluentBuilder -> SetRulePrioritiesOutput: ElbWrite;
        delete_rule::DeleteRuleFluentBuilder -> DeleteRuleOutput: ElbWrite;
        describe_rules::DescribeRulesFluentBuilder -> DescribeRulesOutput: ElbRead, pages(set_marker, next_marker);
        create_target_group::CreateTargetGroupFluentBuilder -> CreateTargetGroupOutput: ElbWrite;
        modify_target_group::ModifyTargetGroupFluentBuilder -> ModifyTargetGroupOutput: ElbWrite;
        modify_target_group_attributes::ModifyTargetGroupAttributesFluentBuilder -> ModifyTargetGroupAttributesOutput: ElbWrite;
        delete_target_group::DeleteTargetGroupFluentBuilder -> DeleteTargetGroupOutput: ElbWrite;
        describe_target_groups::DescribeTargetGroupsFluentBuilder -> DescribeTargetGroupsOutput: ElbRead, pages(set_marker, next_marker);
        describe_target_group_attributes::DescribeTargetGroupAttributesFluentBuilder -> DescribeTargetGroupAttributesOutput: ElbRead;
        describe_target_health::DescribeTargetHealthFluentBuilder -> DescribeTargetHealthOutput: ElbRead;
        add_tags::AddTagsFluentBuilder -> AddTagsOutput: ElbWrite;
        remove_tags::RemoveTagsFluentBuilder -> RemoveTagsOutput: ElbWrite;
        describe_tags::DescribeTagsFluentBuilder -> DescribeTagsOutput: ElbRead;
        describe_account_limits::DescribeAccountLimitsFluentBuilder -> DescribeAccountLimitsOutput: ElbRead, pages(set_marker, next_marker);
    }
    "ec2" in aws_sdk_ec2 {
        create_security_group::CreateSecurityGroupFluentBuilder -> CreateSecurityGroupOutput: Ec2Write;
        delete_security_group::DeleteSecurityGroupFluentBuilder -> DeleteSecurityGroupOutput: Ec2Write;
        authorize_security_group_ingress::AuthorizeSecurityGroupIngressFluentBuilder -> AuthorizeSecurityGroupIngressOutput: Ec2Write;
        authorize_security_group_egress::AuthorizeSecurityGroupEgressFluentBuilder -> AuthorizeSecurityGroupEgressOutput: Ec2Write;
        revoke_security_group_ingress::RevokeSecurityGroupIngressFluentBuilder -> RevokeSecurityGroupIngressOutput: Ec2Write;
        create_tags::CreateTagsFluentBuilder -> CreateTagsOutput: Ec2TagWrite;
        delete_tags::DeleteTagsFluentBuilder -> DeleteTagsOutput: Ec2TagWrite;
        describe_security_groups::DescribeSecurityGroupsFluentBuilder -> DescribeSecurityGroupsOutput: Ec2Read, pages(set_next_token, next_token);
        describe_security_group_rules::DescribeSecurityGroupRulesFluentBuilder -> DescribeSecurityGroupRulesOutput: Ec2Read, pages(set_next_token, next_token);
        describe_network_interfaces::DescribeNetworkInterfacesFluentBuilder -> DescribeNetworkInterfacesOutput: Ec2Read, pages(set_next_token, next_token);
        describe_vpcs::DescribeVpcsFluentBuilder -> DescribeVpcsOutput: Ec2Read, pages(set_next_token, next_token);
        describe_subnets::DescribeSubnetsFluentBuilder -> DescribeSubnetsOutput: Ec2Read, pages(set_next_token, next_token);
        describe_route_tables::DescribeRouteTablesFluentBuilder -> DescribeRouteTablesOutput: Ec2Read, pages(set_next_token, next_token);
        describe_vpc_endpoints::DescribeVpcEndpointsFluentBuilder -> DescribeVpcEndpointsOutput: Ec2Read, pages(set_next_token, next_token);
    }
    "iam" in aws_sdk_iam {
        create_role::CreateRoleFluentBuilder -> CreateRoleOutput: Iam;
        delete_role::DeleteRoleFluentBuilder -> DeleteRoleOutput: Iam;
        update_assume_role_policy::UpdateAssumeRolePolicyFluentBuilder -> UpdateAssumeRolePolicyOutput: Iam;
        put_role_policy::PutRolePolicyFluentBuilder -> PutRolePolicyOutput: Iam;
        delete_role_policy::DeleteRolePolicyFluentBuilder -> DeleteRolePolicyOutput: Iam;
        attach_role_policy::AttachRolePolicyFluentBuilder -> AttachRolePolicyOutput: Iam;
        detach_role_policy::DetachRolePolicyFluentBuilder -> DetachRolePolicyOutput: Iam;
        put_role_permissions_boundary::PutRolePermissionsBoundaryFluentBuilder -> PutRolePermissionsBoundaryOutput: Iam;
        delete_role_permissions_boundary::DeleteRolePermissionsBoundaryFluentBuilder -> DeleteRolePermissionsBoundaryOutput: Iam;
        tag_role::TagRoleFluentBuilder -> TagRoleOutput: Iam;
        untag_role::UntagRoleFluentBuilder -> UntagRoleOutput: Iam;
        get_account_authorization_details::GetAccountAuthorizationDetailsFluentBuilder -> GetAccountAuthorizationDetailsOutput: Iam, pages(set_marker, marker);
        list_roles::ListRolesFluentBuilder -> ListRolesOutput: Iam, pages(set_marker, marker);
        get_policy::GetPolicyFluentBuilder -> GetPolicyOutput: Iam;
        get_role::GetRoleFluentBuilder -> GetRoleOutput: Iam;
        get_role_policy::GetRolePolicyFluentBuilder -> GetRolePolicyOutput: Iam;
        list_role_policies::ListRolePoliciesFluentBuilder -> ListRolePoliciesOutput: Iam, pages(set_marker, marker);
        list_attached_role_policies::ListAttachedRolePoliciesFluentBuilder -> ListAttachedRolePoliciesOutput: Iam, pages(set_marker, marker);
        simulate_principal_policy::SimulatePrincipalPolicyFluentBuilder -> SimulatePrincipalPolicyOutput: Iam, pages(set_marker, marker);
    }
    "logs" in aws_sdk_cloudwatchlogs {
        create_log_group::CreateLogGroupFluentBuilder -> CreateLogGroupOutput: LogsCreate;
        delete_log_group::DeleteLogGroupFluentBuilder -> DeleteLogGroupOutput: LogsDelete;
        put_retention_policy::PutRetentionPolicyFluentBuilder -> PutRetentionPolicyOutput: LogsSettings;
        tag_resource::TagResourceFluentBuilder -> TagResourceOutput: LogsSettings;
        untag_resource::UntagResourceFluentBuilder -> UntagResourceOutput: LogsSettings;
        describe_log_groups::DescribeLogGroupsFluentBuilder -> DescribeLogGroupsOutput: LogsRead, pages(set_next_token, next_token);
        describe_log_streams::DescribeLogStreamsFluentBuilder -> DescribeLogStreamsOutput: LogsRead;
        filter_log_events::FilterLogEventsFluentBuilder -> FilterLogEventsOutput: LogsEvents, pages(set_next_token, next_token);
        list_tags_for_resource::ListTagsForResourceFluentBuilder -> ListTagsForResourceOutput: LogsTagRead;
    }
    "route53" in aws_sdk_route53 {
        change_resource_record_sets::ChangeResourceRecordSetsFluentBuilder -> ChangeResourceRecordSetsOutput: Route53;
        get_hosted_zone::GetHostedZoneFluentBuilder -> GetHostedZoneOutput: Route53;
        list_hosted_zones::ListHostedZonesFluentBuilder -> ListHostedZonesOutput: Route53, pages(set_marker, next_marker);
        list_resource_record_sets::ListResourceRecordSetsFluentBuilder -> ListResourceRecordSetsOutput: Route53;
    }
    "application-autoscaling" in aws_sdk_applicationautoscaling {
        register_scalable_target::RegisterScalableTargetFluentBuilder -> RegisterScalableTargetOutput: Scaling;
        deregister_scalable_target::DeregisterScalableTargetFluentBuilder -> DeregisterScalableTargetOutput: Scaling;
        put_scaling_policy::PutScalingPolicyFluentBuilder -> PutScalingPolicyOutput: Scaling;
        delete_scaling_policy::DeleteScalingPolicyFluentBuilder -> DeleteScalingPolicyOutput: Scaling;
        tag_resource::TagResourceFluentBuilder -> TagResourceOutput: Scaling;
        untag_resource::UntagResourceFluentBuilder -> UntagResourceOutput: Scaling;
        put_scheduled_action::PutScheduledActionFluentBuilder -> PutScheduledActionOutput: Scaling;
        delete_scheduled_action::DeleteScheduledActionFluentBuilder -> DeleteScheduledActionOutput: Scaling;
        describe_scheduled_actions::DescribeScheduledActionsFluentBuilder -> DescribeScheduledActionsOutput: Scaling, pages(set_next_token, next_token);
        describe_scalable_targets::DescribeScalableTargetsFluentBuilder -> DescribeScalableTargetsOutput: Scaling, pages(set_next_token, next_token);
        describe_scaling_policies::DescribeScalingPoliciesFluentBuilder -> DescribeScalingPoliciesOutput: Scaling, pages(set_next_token, next_token);
        list_tags_for_resource::ListTagsForResourceFluentBuilder -> ListTagsForResourceOutput: Scaling;
    }
    "servicediscovery" in aws_sdk_servicediscovery {
        create_private_dns_namespace::CreatePrivateDnsNamespaceFluentBuilder -> CreatePrivateDnsNamespaceOutput: CloudMap;
        delete_namespace::DeleteNamespaceFluentBuilder -> DeleteNamespaceOutput: CloudMap;
        create_service::CreateServiceFluentBuilder -> CreateServiceOutput: CloudMap;
        update_service::UpdateServiceFluentBuilder -> UpdateServiceOutput: CloudMap;
        delete_service::DeleteServiceFluentBuilder -> DeleteServiceOutput: CloudMap;
        tag_resource::TagResourceFluentBuilder -> TagResourceOutput: CloudMap;
        untag_resource::UntagResourceFluentBuilder -> UntagResourceOutput: CloudMap;
        list_namespaces::ListNamespacesFluentBuilder -> ListNamespacesOutput: CloudMap, pages(set_next_token, next_token);
        list_services::ListServicesFluentBuilder -> ListServicesOutput: CloudMap, pages(set_next_token, next_token);
        list_tags_for_resource::ListTagsForResourceFluentBuilder -> ListTagsForResourceOutput: CloudMap;
        get_service::GetServiceFluentBuilder -> GetServiceOutput: CloudMap;
        get_operation::GetOperationFluentBuilder -> GetOperationOutput: CloudMap;
    }
    "secretsmanager" in aws_sdk_secretsmanager {
        create_secret::CreateSecretFluentBuilder -> CreateSecretOutput: Secrets;
        put_secret_value::PutSecretValueFluentBuilder -> PutSecretValueOutput: Secrets;
        get_secret_value::GetSecretValueFluentBuilder -> GetSecretValueOutput: Secrets;
        update_secret_version_stage::UpdateSecretVersionStageFluentBuilder -> UpdateSecretVersionStageOutput: Secrets;
        restore_secret::RestoreSecretFluentBuilder -> RestoreSecretOutput: Secrets;
        delete_secret::DeleteSecretFluentBuilder -> DeleteSecretOutput: Secrets;
        tag_resource::TagResourceFluentBuilder -> TagResourceOutput: Secrets;
        untag_resource::UntagResourceFluentBuilder -> UntagResourceOutput: Secrets;
        describe_secret::DescribeSecretFluentBuilder -> DescribeSecretOutput: Secrets;
        list_secrets::ListSecretsFluentBuilder -> ListSecretsOutput: Secrets, pages(set_next_token, next_token);
        list_secret_version_ids::ListSecretVersionIdsFluentBuilder -> ListSecretVersionIdsOutput: Secrets, pages(set_next_token, next_token);
    }
    "ssm" in aws_sdk_ssm {
        describe_parameters::DescribeParametersFluentBuilder -> DescribeParametersOutput: Parameters, pages(set_next_token, next_token);
    }
    "tag" in aws_sdk_resourcegroupstagging {
        get_resources::GetResourcesFluentBuilder -> GetResourcesOutput: TagIndex, pages(set_pagination_token, pagination_token);
    }
    "acm" in aws_sdk_acm {
        describe_certificate::DescribeCertificateFluentBuilder -> DescribeCertificateOutput: Certificates;
        list_certificates::ListCertificatesFluentBuilder -> ListCertificatesOutput: CertificateList, pages(set_next_token, next_token);
        list_tags_for_certificate::ListTagsForCertificateFluentBuilder -> ListTagsForCertificateOutput: Certificates;
        request_certificate::RequestCertificateFluentBuilder -> RequestCertificateOutput: CertificateWrite;
        delete_certificate::DeleteCertificateFluentBuilder -> DeleteCertificateOutput: CertificateWrite;
        add_tags_to_certificate::AddTagsToCertificateFluentBuilder -> AddTagsToCertificateOutput: CertificateWrite;
        remove_tags_from_certificate::RemoveTagsFromCertificateFluentBuilder -> RemoveTagsFromCertificateOutput: CertificateWrite;
    }
    "wafv2" in aws_sdk_wafv2 {
        associate_web_acl::AssociateWebACLFluentBuilder -> AssociateWebAclOutput: Waf;
        disassociate_web_acl::DisassociateWebACLFluentBuilder -> DisassociateWebAclOutput: Waf;
        get_web_acl_for_resource::GetWebACLForResourceFluentBuilder -> GetWebAclForResourceOutput: Waf;
    }
    "cloudwatch" in aws_sdk_cloudwatch {
        describe_alarms::DescribeAlarmsFluentBuilder -> DescribeAlarmsOutput: Alarms, pages(set_next_token, next_token);
    }
    "cloudformation" in aws_sdk_cloudformation {
        describe_stacks::DescribeStacksFluentBuilder -> DescribeStacksOutput: Stacks, pages(set_next_token, next_token);
        list_exports::ListExportsFluentBuilder -> ListExportsOutput: Stacks, pages(set_next_token, next_token);
        list_stack_resources::ListStackResourcesFluentBuilder -> ListStackResourcesOutput: Stacks, pages(set_next_token, next_token);
    }
    "sqs" in aws_sdk_sqs {
        get_queue_url::GetQueueUrlFluentBuilder -> GetQueueUrlOutput: Queues;
        get_queue_attributes::GetQueueAttributesFluentBuilder -> GetQueueAttributesOutput: Queues;
        receive_message::ReceiveMessageFluentBuilder -> ReceiveMessageOutput: Messages;
        delete_message_batch::DeleteMessageBatchFluentBuilder -> DeleteMessageBatchOutput: Messages;
    }
    "sts" in aws_sdk_sts {
        get_caller_identity::GetCallerIdentityFluentBuilder -> GetCallerIdentityOutput: Sts;
    }
}
