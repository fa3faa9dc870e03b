//! Chooses the proxy as Go programs do, so that a host's settings mean the same as for kubectl. hyper-util's
//! `Matcher` does the matching and makes the login's header.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use noderoll_core::text;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::failure::{Outcome, invalid};

#[derive(Clone, Default)]
pub struct ProxyOptions {
    pub url: Option<String>,
    pub except: Option<String>,
    /// `user:password`.
    pub login: Option<String>,
}

impl ProxyOptions {
    /// A proxy that was named for this cluster applies even to loopback. One from the environment never does.
    pub fn choose(&self, server: &Uri, of_kubeconfig: Option<&str>) -> Outcome<Option<Intercept>> {
        // `Matcher::from_env` would also obey ALL_PROXY, and go round a proxy whose address is mistyped.
        let variable = |name: &str| {
            let set = |name: String| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
            set(name.to_uppercase()).or_else(|| set(name.into()))
        };
        let (proxy, except) = match self.url.as_deref().or(of_kubeconfig) {
            Some(named) => (Some(named.to_owned()), self.except.clone()),
            None if is_loopback(server) => (None, None),
            None => (
                variable(&format!("{}_proxy", server.scheme_str().unwrap_or_default())),
                self.except.clone().or_else(|| variable("no_proxy")),
            ),
        };
        let excepted = except.is_some_and(|list| list.split(',').any(|entry| covers(entry, server)));
        proxy.filter(|_| !excepted).map(|proxy| self.parse(proxy.trim(), server)).transpose()
    }

    /// The result has the address and the login apart.
    fn parse(&self, proxy: &str, server: &Uri) -> Outcome<Intercept> {
        let (scheme, rest) = proxy.split_once("://").unwrap_or(("http", proxy));
        let (own_login, place) = rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let escaped = |part| utf8_percent_encode(part, NON_ALPHANUMERIC);
        let given = self.login.as_deref().and_then(|login| login.split_once(':'));
        let login = given
            .map(|(user, password)| format!("{}:{}", escaped(user), escaped(password)))
            .or(own_login.map(|login| login.replace('@', "%40")));
        text::keep_secret(
            login.as_deref().and_then(|login| login.split_once(':')).map_or("", |(_, password)| password),
        );
        let url = format!("{scheme}://{}{place}", login.map(|login| format!("{login}@")).unwrap_or_default());
        let is_usable = parse_url(&url, &["http", "https", "socks5", "socks5h"]).is_some();
        // The address is never quoted, since it may hold a password.
        Matcher::builder().all(url).build().intercept(server).filter(|_| is_usable).ok_or_else(|| {
            invalid("The proxy's address is not an http, https or socks5 URL. Check `proxy`, the kubeconfig and HTTPS_PROXY.")
        })
    }
}

/// An address without a scheme gets the first of `schemes`.
pub fn parse_url(address: &str, schemes: &[&str]) -> Option<Uri> {
    let full = if address.contains("://") { address.to_owned() } else { format!("{}://{address}", schemes.first()?) };
    let url: Uri = full.parse().ok()?;
    let place = url.authority()?.as_str().rsplit('@').next()?;
    let has_valid_port = url.port_u16().is_some() || place == url.host()?;
    (schemes.contains(&url.scheme_str()?) && !url.host()?.is_empty() && has_valid_port).then_some(url)
}

pub fn ip_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

pub fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default();
    host.eq_ignore_ascii_case("localhost") || ip_address(host).is_some_and(|address| address.is_loopback())
}

/// Whether one entry of `NO_PROXY` covers the server. `Matcher` follows curl, so Go's own forms are translated first.
fn covers(entry: &str, server: &Uri) -> bool {
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    let entry = entry.trim();
    // An entry may name a port. With another port than the server's, it stays whole and matches no host.
    let name = entry.strip_suffix(&format!(":{port}")).filter(|_| ip_address(entry).is_none()).unwrap_or(entry);
    // A star covers addresses too.
    if name == "*" {
        return true;
    }
    // `*.example.test` means `.example.test`, which leaves out example.test itself.
    let name = name.trim_start_matches('*').trim_matches(['[', ']']);
    let is_bare_domain = name.eq_ignore_ascii_case(&format!(".{}", server.host().unwrap_or_default()));
    !is_bare_domain && Matcher::builder().all("any-proxy").no(name).build().intercept(server).is_none()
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
