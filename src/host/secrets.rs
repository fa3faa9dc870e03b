//! The secrets among the settings of RKE2 or k3s, which their output and their journal may quote.

use super::rancher::Rancher;
use super::{Service, files};

pub(super) fn of(rancher: &Rancher, service: &Service) -> anyhow::Result<Vec<String>> {
    let variables = service.environment.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let token = files::read(&rancher.data_dir.join("server/token"))?.unwrap_or_default();
    let own: Vec<_> = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, _)| name.starts_with("AWS_"))
        .collect();
    let own = own.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let all = rancher.settings.pairs().chain(variables).chain(own).chain([("token", token.trim())]);
    Ok(all.flat_map(|(name, value)| secrets(name, value)).map(String::from).collect())
}

fn secrets<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let name = name.to_lowercase().replace('_', "-");
    if ["token", "-key", "-key-id", "password"].iter().any(|end| name.ends_with(end)) {
        // A full token is `K10<hash>::server:<password>`.
        return vec![value, value.rsplit(':').next().unwrap_or_default()];
    }
    let login = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    login.and_then(|(login, _)| login.split_once(':')).map(|(_, password)| password).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_tokens_and_the_passwords_in_urls_are_secrets() {
        assert_eq!(secrets("K3S_TOKEN", "K10ab::server:word"), ["K10ab::server:word", "word"]);
        assert!(
            secrets("AWS_ACCESS_KEY_ID", "id").contains(&"id") && secrets("etcd-s3-secret-key", "k").contains(&"k")
        );
        assert_eq!(secrets("etcd-s3-proxy", "http://me:p@ss@proxy:3128"), ["p@ss"]);
        assert!(secrets("token-file", "/etc/token").is_empty() && secrets("server", "https://one:9345").is_empty());
    }
}
