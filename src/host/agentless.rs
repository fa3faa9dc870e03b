//! Describes a server that runs with `disable-agent`, of which no Node tells.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use anyhow::Context;
use noderoll_core::history::Agentless;
use openssl::x509::X509;

use super::rancher::USUAL_API_PORT;
use super::{Identity, files};
use crate::failure::{Outcome, invalid};
use crate::kube::client::address_in;

/// None on any other host.
pub fn describe(here: &Identity) -> Outcome<Option<Agentless>> {
    let Some(rancher) = here.rancher.as_ref().filter(|it| here.server && it.settings.is_on("disable-agent")) else {
        return Ok(None);
    };
    let read = || -> anyhow::Result<Agentless> {
        let ip = match rancher.settings.bind_address() {
            Some(ip) => ip,
            None => node_ip(&rancher.data_dir.join("agent/serving-kubelet.crt"))?,
        };
        Ok(Agentless {
            address: SocketAddr::new(ip, here.api_port.unwrap_or(USUAL_API_PORT)),
            api_server: here.api_server,
            etcd: here.etcd.is_some(),
            boot_id: files::read(&files::system("/proc/sys/kernel/random/boot_id"))?.unwrap_or_default().trim().into(),
        })
    };
    read().map(Some).map_err(|error| {
        invalid(format!(
            "{} runs with disable-agent, and its address is not known: {}",
            here.name(),
            files::why(&error)
        ))
    })
}

/// Even without a kubelet, each start has this certificate made for the address that the Node would have.
fn node_ip(certificate: &Path) -> anyhow::Result<IpAddr> {
    let content = files::read(certificate)?.unwrap_or_default();
    let names = X509::from_pem(content.as_bytes()).ok().and_then(|leaf| leaf.subject_alt_names());
    let mut addresses = names.iter().flatten().filter_map(address_in);
    let found = addresses.find(|ip| *ip != Ipv4Addr::LOCALHOST && *ip != Ipv6Addr::LOCALHOST);
    found.with_context(|| format!("{} is missing, or names none", certificate.display()))
}
