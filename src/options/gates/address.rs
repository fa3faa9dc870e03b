//! Where a gate's Prometheus is. No error quotes an address, since it may hold a password.

use noderoll_core::text;
use percent_encoding::percent_decode_str;

use crate::ansible::Args;
use crate::failure::{Outcome, invalid};
use crate::kube::client::{Connection, parse_url};
use crate::kube::health::Address;
use crate::options::object_name;

pub fn of_url(prefix: &str, url: &str, args: &Args) -> Outcome<Address> {
    let refuse = |why: &str| invalid(format!("{prefix}url {why}."));
    let malformed = || refuse("must be an http or https URL, such as https://prometheus.example.com:9090");
    let (scheme, rest) = url.trim().split_once("://").ok_or_else(malformed)?;
    let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
    // It could be a password or a path, and a wrong guess would send the one to a wrong host.
    if login.is_some_and(|login| login.contains(['/', '?', '#'])) {
        return Err(refuse(
            "has /, ? or # before an @. In a login write them as %2F, %3F and %23, and in a path @ as %40",
        ));
    }
    if rest.contains(['?', '#']) {
        return Err(refuse("must end with Prometheus's own path, before any ? or #. The query goes in `query`"));
    }
    let server = format!("{}://{}", scheme.to_lowercase(), without_api_path(rest));
    let parsed = parse_url(&server, &["http", "https"]).ok_or_else(malformed)?;
    if args.is_set("ca_cert") && parsed.scheme_str() == Some("http") {
        return Err(refuse("is plain http, so ca_cert would protect nothing"));
    }
    if login.is_some() && args.is_set("token") {
        return Err(refuse("has a login, and the gate a token. Give only one"));
    }
    let (username, password) = login.map(user_and_password).unzip();
    let connection = Connection {
        api_key: args.text("token"),
        username,
        password,
        ca_cert: args.path("ca_cert"),
        validate_certs: args.boolean("validate_certs"),
        ..Connection::anonymous(&server)
    };
    let place = parsed.authority().map(ToString::to_string).unwrap_or_default();
    Ok(Address::Url { place, connection: connection.into() })
}

fn user_and_password(login: &str) -> (String, String) {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let [user, password] = [user, password].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
    // The connection hides the password. A name that stands alone is a token.
    if password.is_empty() {
        text::keep_secret(&user);
    }
    (user, password)
}

pub fn of_service(prefix: &str, namespace: &str, service: &str) -> Outcome<Address> {
    let mut segments = without_api_path(service).split('/');
    let name = segments.next().unwrap_or_default().to_lowercase();
    let path: Vec<_> = segments.map(String::from).collect();
    let parts: Vec<_> = name.split(':').collect();
    let is_name = |part: &&str| !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
    // `..` would lead out of the Service, to a path that the API server answers with the cluster's credentials.
    let is_segment = |segment: &String| !matches!(&**segment, "" | "." | "..") && !segment.contains(['?', '#', '@']);
    let has_port =
        matches!(parts[..], [_, _] | ["http" | "https", _, _]) && !matches!(parts[..], ["http" | "https", _]);
    if !has_port || !parts.iter().all(is_name) || !path.iter().all(is_segment) {
        return Err(invalid(format!(
            "{prefix}service must be NAME:PORT or https:NAME:PORT, and may end in a path, such as prometheus-operated:9090/prometheus."
        )));
    }
    Ok(Address::Service { namespace: object_name(&format!("{prefix}namespace"), namespace)?, name, prefix: path })
}

/// People copy the address of the query API as often as that of the server.
fn without_api_path(address: &str) -> &str {
    let address = address.trim_end_matches('/');
    ["/api/v1/query", "/api/v1"].iter().find_map(|path| address.strip_suffix(path)).unwrap_or(address)
}
