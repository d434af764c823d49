//! Quotas and refusals beyond those that the second opinion covers.

use serde_json::{Value, json};

use crate::shop::{Shop, text};

async fn refusal(shop: &Shop, service: &str, action: &str, params: Value) -> String {
    shop.aws.call(service, action, params).await.unwrap_err().code
}

#[tokio::test(start_paused = true)]
async fn a_security_group_holds_sixty_rules_in_one_direction() {
    let shop = Shop::empty().await;
    let group = shop.call("ec2", "CreateSecurityGroup", json!({"GroupName": "web", "Description": "web"})).await;
    let ingress = |numbers: std::ops::Range<u8>| {
        let ranges: Value = numbers.map(|number| json!({"CidrIp": format!("10.0.{number}.0/24")})).collect();
        let permission = json!({"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "IpRanges": ranges});
        json!({"GroupId": group["groupId"], "IpPermissions": [permission]})
    };
    shop.call("ec2", "AuthorizeSecurityGroupIngress", ingress(0..35)).await;
    let code = refusal(&shop, "ec2", "AuthorizeSecurityGroupIngress", ingress(35..61)).await;
    assert_eq!(code, "RulesPerSecurityGroupLimitExceeded");
    shop.call("ec2", "AuthorizeSecurityGroupIngress", ingress(35..60)).await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_attribute_changes_no_other() {
    let shop = Shop::empty().await;
    let before = shop.aws.snapshot();
    for (key, value) in [("deregistration_delay.timeout_seconds", "3601"), ("stickiness.type", "x"), ("unknown", "1")] {
        let attributes = json!([{"Key": "slow_start.duration_seconds", "Value": "30"}, {"Key": key, "Value": value}]);
        let params = json!({"TargetGroupArn": shop.blue, "Attributes": attributes});
        assert_eq!(refusal(&shop, "elbv2", "ModifyTargetGroupAttributes", params).await, "ValidationError");
    }
    assert_eq!(shop.aws.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_listener_needs_an_issued_certificate_and_then_holds_it() {
    let shop = Shop::empty().await;
    let request = async |method| {
        shop.call("acm", "RequestCertificate", json!({"DomainName": "shop.test", "ValidationMethod": method})).await
    };
    let listener = shop.aws.snapshot().of_kind("Listener")[0].id.clone();
    let https =
        |certificate: &Value| json!({"ListenerArn": listener, "Protocol": "HTTPS", "Certificates": [certificate]});
    let (pending, issued) = (request("EMAIL").await, request("DNS").await);

    assert_eq!(refusal(&shop, "elbv2", "ModifyListener", https(&pending)).await, "UnsupportedCertificate");
    shop.call("acm", "DeleteCertificate", pending.clone()).await;
    assert_eq!(refusal(&shop, "elbv2", "ModifyListener", https(&pending)).await, "CertificateNotFound");
    shop.call("elbv2", "ModifyListener", https(&issued)).await;
    assert_eq!(refusal(&shop, "acm", "DeleteCertificate", issued).await, "ResourceInUseException");
}

#[tokio::test(start_paused = true)]
async fn a_secret_has_twenty_labels_and_loses_old_versions_that_have_none() {
    let shop = Shop::empty().await;
    let put = json!({"SecretId": "db", "SecretString": "later"});
    let labelled = shop.call("secretsmanager", "CreateSecret", json!({"Name": "db", "SecretString": "first"})).await;
    let unlabelled = shop.call("secretsmanager", "PutSecretValue", put.clone()).await;
    let label = |number: u8| json!({"SecretId": "db", "VersionStage": number.to_string(), "MoveToVersionId": labelled["VersionId"]});
    // AWSCURRENT and AWSPREVIOUS are two of them.
    for number in 0..18 {
        shop.call("secretsmanager", "UpdateSecretVersionStage", label(number)).await;
    }
    assert_eq!(refusal(&shop, "secretsmanager", "UpdateSecretVersionStage", label(18)).await, "LimitExceededException");

    tokio::time::sleep(std::time::Duration::from_hours(25)).await;
    for _ in 0..99 {
        shop.call("secretsmanager", "PutSecretValue", put.clone()).await;
    }
    let get = |version: &Value| json!({"SecretId": "db", "VersionId": version["VersionId"]});
    assert_eq!(text(&shop.call("secretsmanager", "GetSecretValue", get(&labelled)).await["SecretString"]), "first");
    assert_eq!(refusal(&shop, "secretsmanager", "GetSecretValue", get(&unlabelled)).await, "ResourceNotFoundException");
}
