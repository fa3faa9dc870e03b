//! The ways in which one request fails.

use std::fmt;
use std::time::Duration;

use prost::Message;
use serde::Deserialize;

use super::protobuf_payload;
use crate::text;

#[derive(Clone, Debug)]
pub enum ApiError {
    Status(Status),
    /// No connection, a broken one, or no answer in time.
    NoAnswer(String),
    Tls(String),
    /// The kubeconfig or its plugin gave no credentials.
    Credentials(String),
    /// The answer was not what an API server sends.
    Garbled(String),
}

#[derive(Clone, Deserialize, Message)]
#[serde(default)]
pub struct Status {
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(message, optional, tag = "5")]
    details: Option<Details>,
    #[prost(int32, tag = "6")]
    pub code: i32,
}

#[derive(Clone, Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    #[prost(message, repeated, tag = "4")]
    causes: Vec<Cause>,
    #[prost(int32, tag = "5")]
    retry_after_seconds: i32,
}

#[derive(Clone, Deserialize, Message)]
#[serde(default)]
struct Cause {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(string, tag = "2")]
    message: String,
}

impl Status {
    /// Proxies and load balancers answer with plain text instead of a Status.
    pub fn from_response(head: &http::response::Parts, body: &[u8]) -> Self {
        let decoded = match protobuf_payload(body) {
            Some(payload) => Self::decode(payload).ok(),
            None => serde_json::from_slice(body).ok(),
        };
        let mut status =
            decoded.unwrap_or_else(|| Self { message: String::from_utf8_lossy(body).into(), ..Self::default() });
        status.code = head.status.as_u16().into();
        let header = head.headers.get(http::header::RETRY_AFTER);
        if let Some(seconds) = header.and_then(|value| value.to_str().ok()?.parse().ok()) {
            status.details.get_or_insert_default().retry_after_seconds = seconds;
        }
        status
    }

    /// The message of the cause with this reason.
    pub fn cause(&self, reason: &str) -> Option<&str> {
        let causes = &self.details.as_ref()?.causes;
        causes.iter().find(|cause| cause.reason == reason).map(|cause| cause.message.as_str())
    }
}

impl ApiError {
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Status(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Duration {
        let Self::Status(Status { details: Some(details), .. }) = self else { return Duration::ZERO };
        Duration::from_secs(details.retry_after_seconds.clamp(0, 30).unsigned_abs().into())
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => {
                let what = match status.code {
                    401 => "the credentials were refused",
                    403 => "permission was refused",
                    _ => "the API server answered with an error",
                };
                write!(out, "{what} ({}): {}", status.code, text::quote(&status.message))
            }
            Self::NoAnswer(cause) => write!(out, "the API server is unreachable: {}", text::quote(cause)),
            Self::Tls(cause) => write!(out, "TLS failed: {}", text::quote(cause)),
            Self::Credentials(cause) => out.write_str(cause),
            Self::Garbled(cause) => {
                write!(out, "the answer is not that of a Kubernetes API server: {}", text::quote(cause))
            }
        }
    }
}
