//! Runs a kubeconfig's credential plugin. kube would give it the terminal, and wait for ever.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use crate::failure::{Code, Outcome};
use crate::program;

const PLUGIN_LIMIT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Credential {
    status: Granted,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Granted {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Stores the plugin's credentials in `user`. When they expire, the 401 makes the client run the plugin again.
pub async fn grant(plugin: &ExecConfig, cluster: &Cluster, user: &mut AuthInfo) -> Outcome<()> {
    let name = plugin.command.as_deref().unwrap_or_default();
    let failed = |cause: &str| {
        Code::Cluster.because(format!(
            "The kubeconfig's exec plugin \"{name}\" gave no credentials: {cause}. \
             Its output may hold secrets, so run it by hand to see it. It must work without a prompt."
        ))
    };
    if plugin.interactive_mode == Some(ExecInteractiveMode::Always) {
        return Err(failed("it needs a terminal (interactiveMode: Always)"));
    }
    let mut spec = json!({"interactive": false});
    if plugin.provide_cluster_info {
        spec["cluster"] = json!(ExecAuthCluster::try_from(cluster).map_err(|error| failed(&error.to_string()))?);
    }
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = plugin.env.iter().flatten().filter_map(|entry| Some((entry.get("name")?, entry.get("value")?)));
    let mut command = Command::new(name);
    command.args(plugin.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", info.to_string());

    let finished = program::run_within(PLUGIN_LIMIT, &mut command).await.map_err(|error| failed(&error.to_string()))?;
    if !finished.status.success() {
        return Err(failed(&format!("it ended with {}", finished.status)));
    }
    let granted = serde_json::from_str::<Credential>(&finished.stdout)
        .ok()
        .map(|credential| credential.status)
        .filter(|granted| granted.token.is_some() || granted.client_key_data.is_some())
        .ok_or_else(|| failed("it printed no ExecCredential with a token or a key"))?;
    user.token = granted.token.map(Into::into);
    if let (Some(certificate), Some(key)) = (granted.client_certificate_data, granted.client_key_data) {
        user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
    }
    Ok(())
}
