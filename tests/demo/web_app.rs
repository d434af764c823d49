//! What the recipes of `docs/day-two.md` need in the sandbox.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sandbox::aws::{Aws, REGION};
use sandbox::tools;
use serde_json::{Value, json};

const PLUGIN: &str =
    "#!/bin/sh\necho 'AWS is emulated, so there is no shell. This stands in for session-manager-plugin.'\n";

/// Makes what `examples/web-app.yaml` names, and writes a copy with the real ids into `folder`.
pub async fn write_manifest(aws: &Aws, folder: &Path) -> Result<PathBuf> {
    let call = async |service, action, params: Value, pointer| {
        let reply = aws.call(service, action, params).await?;
        reply.pointer(pointer).and_then(Value::as_str).map(String::from).with_context(|| format!("{action}: {reply}"))
    };
    let certificate = json!({"DomainName": "*.example.com", "ValidationMethod": "DNS"});
    let secret = json!({"Name": "shop/database", "SecretString": r#"{"url":"postgres://db"}"#});
    let zone = json!({"Name": "example.com", "CallerReference": "demo"});
    let vpc = call("ec2", "DescribeVpcs", json!({}), "/vpcSet/0/vpcId").await?;
    let group = json!({"VpcId": vpc, "GroupName": "database-clients", "Description": "Admitted by the database"});
    let replacements = [
        (
            "arn:aws:acm:eu-west-1:111122223333:certificate/EXAMPLE",
            call("acm", "RequestCertificate", certificate, "/CertificateArn").await?,
        ),
        (
            "arn:aws:secretsmanager:eu-west-1:111122223333:secret:shop/database-AbCdEf",
            call("secretsmanager", "CreateSecret", secret, "/ARN").await?,
        ),
        ("Z0EXAMPLE", call("route53", "CreateHostedZone", zone, "/HostedZone/Id").await?.replace("/hostedzone/", "")),
        ("sg-0example", call("ec2", "CreateSecurityGroup", group, "/groupId").await?),
        ("111122223333", aws.account_id().into()),
        ("eu-west-1", REGION.into()),
    ];
    let example = std::fs::read_to_string(tools::repository().join("examples/web-app.yaml"))?;
    let path = folder.join("web-app.yaml");
    std::fs::write(
        &path,
        replacements.iter().fold(example, |text, (placeholder, real)| text.replace(placeholder, real)),
    )?;
    Ok(path)
}

pub fn write_plugin(bin: &Path) -> Result<()> {
    let path = bin.join("session-manager-plugin");
    std::fs::write(&path, PLUGIN)?;
    Ok(std::fs::set_permissions(path, PermissionsExt::from_mode(0o755))?)
}
