//! Chooses the proxy as Go programs do, so that a host's settings mean the same as for kubectl.

use std::net::IpAddr;

use ipnet::IpNet;
use url::Url;

use crate::failure::{Outcome, invalid};
use crate::text;

#[derive(Clone, Default)]
pub struct ProxyOptions {
    pub url: Option<String>,
    pub except: Option<String>,
    /// `user:password`.
    pub login: Option<String>,
}

impl ProxyOptions {
    /// A proxy that was named for this cluster applies even to loopback. One from the environment never does.
    pub fn choose(&self, server: &Url, of_kubeconfig: Option<&str>) -> Outcome<Option<http::Uri>> {
        let variable = |name: &str| {
            let set = |name: String| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
            set(name.to_uppercase()).or_else(|| set(name.into()))
        };
        let (proxy, except) = match self.url.as_deref().or(of_kubeconfig) {
            Some(named) => (Some(named.to_owned()), self.except.clone()),
            None if is_loopback(server) => (None, None),
            None => {
                (variable(&format!("{}_proxy", server.scheme())), self.except.clone().or_else(|| variable("no_proxy")))
            }
        };
        let excepted = except.is_some_and(|list| list.split(',').any(|entry| covers(entry, server)));
        proxy.filter(|_| !excepted).map(|proxy| self.parse(proxy.trim())).transpose()
    }

    fn parse(&self, proxy: &str) -> Outcome<http::Uri> {
        // Never quoted: it may hold a password.
        let malformed = || {
            invalid(
                "The proxy's address is not an http, https or socks5 URL. Check `proxy`, the kubeconfig and HTTPS_PROXY.",
            )
        };
        let mut url = with_scheme(proxy, "http")
            .filter(|url| ["http", "https", "socks5", "socks5h"].contains(&url.scheme()))
            .ok_or_else(malformed)?;
        if let Some((user, password)) = self.login.as_deref().and_then(|login| login.split_once(':')) {
            let escaped = |part: &str| part.replace('%', "%25");
            url.set_username(&escaped(user))
                .and(url.set_password(Some(&escaped(password))))
                .map_err(|()| malformed())?;
        }
        text::keep_secret(url.password().unwrap_or_default());
        url.as_str().parse().map_err(|_| malformed())
    }
}

pub fn with_scheme(address: &str, usual: &str) -> Option<Url> {
    let full = if address.contains("://") { address.to_owned() } else { format!("{usual}://{address}") };
    Url::parse(&full).ok().filter(Url::has_host)
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(server: &Url) -> bool {
    let host = server.host_str().unwrap_or_default();
    host == "localhost" || address(host).is_some_and(|address| address.is_loopback())
}

/// Whether one entry of NO_PROXY covers the server.
fn covers(entry: &str, server: &Url) -> bool {
    let entry = entry.trim().to_lowercase();
    let host = server.host_str().unwrap_or_default();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| address(&entry).is_none()) {
        Some((_, port)) if port.parse().ok() != server.port_or_known_default() => return false,
        Some((name, _)) => name,
        None => &entry,
    };
    match (name, address(host)) {
        ("", _) => false,
        ("*", _) => true,
        (_, Some(ip)) => address(name) == Some(ip),
        (_, None) => host == name || host.ends_with(&format!(".{}", name.trim_start_matches(['*', '.']))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_entries_mean_what_they_do_in_go() {
        for (entry, server, covered) in [
            ("", "https://api.example.test", false),
            ("*", "https://api.example.test", true),
            (" Example.test", "https://api.example.test", true),
            ("example.test", "https://example.test", true),
            (".example.test", "https://example.test", false),
            ("*.example.test", "https://api.example.test", true),
            ("ample.test", "https://example.test", false),
            ("example.test:6443", "https://example.test:6443", true),
            ("example.test:6443", "https://example.test", false),
            ("192.0.2.0/24", "https://192.0.2.7:6443", true),
            ("2.7", "https://192.0.2.7", false),
            ("2001:db8::1", "https://[2001:db8::1]:6443", true),
        ] {
            assert_eq!(covers(entry, &server.parse().unwrap()), covered, "{entry} for {server}");
        }
    }
}
