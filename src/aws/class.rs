//! What kind of trouble an error from AWS is.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Class {
    /// Slow down. Never a failure.
    Throttled,
    /// No answer, or a server's error: a write may or may not have happened.
    Unanswered,
    /// AWS has not caught up, or we have not. A lasting mistake can look the same.
    Transient,
    Denied,
    Quota,
    /// Something outside the spec stands in the way.
    Blocked,
    /// The request can never work. Only this fails a revision.
    Invalid,
    /// We do not know the code, so nothing is concluded from it.
    Unknown,
}

const THROTTLED: &[&str] = &[
    "Throttling",
    "ThrottlingException",
    "ThrottledException",
    "RequestLimitExceeded",
    "TooManyRequestsException",
    "PriorRequestNotComplete",
];
const DENIED: &[&str] = &[
    "UnauthorizedOperation",
    "AuthFailure",
    "InvalidClientTokenId",
    "UnrecognizedClientException",
    "SignatureDoesNotMatch",
    "InvalidSignatureException",
];
/// A service that acts in its caller's name reports a denial as an invalid request.
const DENIED_MESSAGES: &[&str] = &["not authorized to perform", "missing the following permissions"];
const BLOCKED: &[&str] = &[
    "AvailabilityZoneNotSupported",
    "BlockedException",
    "EncryptionFailure",
    "InvalidSubnet",
    "OperationNotPermitted",
    "OptInRequired",
];
/// AWS reports these as invalid requests, though their cause is outside the revision.
const BLOCKED_MESSAGES: &[&str] = &[
    "access denied for bucket",
    "account is currently blocked",
    "long arn format",
    "only one targettrackingscaling policy",
];
/// The codes with which the services that we call say that what was asked for does not exist.
const ABSENT: &[&str] = &[
    "AWS.SimpleQueueService.NonExistentQueue",
    "ClusterNotFoundException",
    "InvalidGroup.NotFound",
    "InvalidPermission.NotFound",
    "InvalidSecurityGroupRuleId.NotFound",
    "InvalidSubnetID.NotFound",
    "InvalidVpcID.NotFound",
    "ListenerNotFound",
    "LoadBalancerNotFound",
    "NamespaceNotFound",
    "NoSuchEntity",
    "NoSuchHostedZone",
    "ObjectNotFoundException",
    "OperationNotFound",
    "QueueDoesNotExist",
    "ResourceNotFoundException",
    "RuleNotFound",
    "ServiceDeploymentNotFoundException",
    "ServiceNotFound",
    "ServiceNotFoundException",
    "TargetGroupNotFound",
];
/// The codes with which they refuse a request for what it says.
const INVALID: &[&str] = &[
    "ClientException",
    "IncompatibleProtocols",
    "InvalidConfigurationRequest",
    "InvalidInput",
    "InvalidLoadBalancerAction",
    "InvalidParameter",
    "InvalidParameterCombination",
    "InvalidParameterException",
    "InvalidParameterValue",
    "InvalidPermission.Malformed",
    "InvalidScheme",
    "MalformedPolicyDocument",
    "MissingParameter",
    "PlatformTaskDefinitionIncompatibilityException",
    "PlatformUnknownException",
    "PolicyNotAttachable",
    "UnsupportedFeatureException",
    "UnsupportedProtocol",
    "ValidationError",
    "ValidationException",
];
/// Parts of codes that mean that one side's view is out of date.
const TRANSIENT_CODES: &[&str] = &[
    "NotFound",
    "NoSuch",
    "NonExistent",
    "DoesNotExist",
    "AlreadyExists",
    "Duplicate",
    "InUse",
    "DependencyViolation",
    "DeleteConflict",
    "ClusterContains",
    "Concurrent",
    "InProgress",
    "OperationAborted",
    "ServiceNotActive",
    "InvalidChangeBatch",
    "InvalidSecurityGroup",
    "FailedResourceAccess",
    "ResourceExists",
    "ExpiredToken",
    "RequestExpired",
    "ConflictException",
    "WAFUnavailableEntity",
];
/// AWS reports these as invalid requests, though time mends them.
const TRANSIENT_MESSAGES: &[&str] = &[
    "unable to assume",
    "does not have an associated load balancer",
    "verify that the ecs service role",
    "still draining",
    "not idempotent",
    "idempotent request are inconsistent",
    "invalid principal",
    "ecs service doesn't exist",
    "deployments are active",
    "scheduled for deletion",
    "marked for deletion",
    "taskdefinition is inactive",
    "you tried to tag already exists",
    // ECS passes on what EC2 says of a security group that is too new for it to see.
    "errorcode: invalidgroup.notfound",
];

impl Class {
    pub(super) fn of(code: &str, message: &str) -> Self {
        let message = message.to_lowercase();
        let says = |parts: &[&str]| parts.iter().any(|part| message.contains(part));
        if THROTTLED.contains(&code) || says(&["rate exceeded", "too many concurrent attempts"]) {
            Self::Throttled
        } else if code.starts_with("AccessDenied") || DENIED.contains(&code) || says(DENIED_MESSAGES) {
            Self::Denied
        } else if code.contains("LimitExceeded") || code.starts_with("TooMany") {
            Self::Quota
        } else if BLOCKED.contains(&code) || says(BLOCKED_MESSAGES) {
            Self::Blocked
        } else if TRANSIENT_CODES.iter().any(|part| code.contains(part)) || says(TRANSIENT_MESSAGES) {
            Self::Transient
        } else if INVALID.contains(&code) {
            Self::Invalid
        } else {
            Self::Unknown
        }
    }
}

pub(super) fn means_absence(code: &str) -> bool {
    ABSENT.contains(&code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_are_classed_by_code_and_message() {
        let cases = [
            ("RequestLimitExceeded", "", Class::Throttled),
            ("FailedResourceAccessException", "Rate exceeded", Class::Throttled),
            ("ValidationException", "User is missing the following permissions: ecs:UpdateService", Class::Denied),
            ("LimitExceededException", "Resource limit exceeded", Class::Quota),
            ("TooManyRules", "", Class::Quota),
            ("AccessDeniedException", "", Class::Denied),
            ("ClientException", "User x is not authorized to perform: iam:PassRole", Class::Denied),
            (
                "InvalidParameterException",
                "The target group does not have an associated load balancer.",
                Class::Transient,
            ),
            ("InvalidParameterException", "Unable to Start a service that is still Draining.", Class::Transient),
            ("InvalidGroup.NotFound", "", Class::Transient),
            (
                "InvalidParameterException",
                "The security group 'sg-1' does not exist (ErrorCode: InvalidGroup.NotFound)",
                Class::Transient,
            ),
            ("OperationNotPermitted", "deletion protection is enabled", Class::Blocked),
            ("InvalidParameterException", "The container web does not exist", Class::Invalid),
            ("MalformedPolicyDocument", "", Class::Invalid),
            ("InvalidSubnet", "Not enough IP space available", Class::Blocked),
            ("InvalidConfigurationRequest", "Access Denied for bucket: logs", Class::Blocked),
            ("ValidationException", "Only one TargetTrackingScaling policy is allowed", Class::Blocked),
            ("ValidationException", "The scalable target that you tried to tag already exists", Class::Transient),
            ("RegionUnderMaintenanceException", "", Class::Unknown),
            ("InvalidAccountState", "", Class::Unknown),
            ("UnsupportedCertificate", "", Class::Unknown),
        ];
        for (code, message, class) in cases {
            assert_eq!(Class::of(code, message), class, "{code}: {message}");
        }
    }
}
