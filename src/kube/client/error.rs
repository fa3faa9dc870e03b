//! Finds the cause of a request that failed, and the remedy.

use std::error::Error;

use noderoll_core::model::{ApiError, Status};
use noderoll_core::text;

use super::tls;
use crate::failure::{Code, Failure};

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let remedy = match &error {
            ApiError::NoAnswer(_) => " Check that it runs, and that this host can reach it.",
            ApiError::Tls(_) => {
                " Check the server's address and its authority (ca_cert, or the kubeconfig's). If the cluster's certificates have expired, see skip_checks: [api]."
            }
            ApiError::Status(Status { code: 401, .. }) => {
                " Renew them. If the cluster's certificates have expired, see skip_checks: [api]."
            }
            ApiError::Status(Status { code: 403, .. }) => {
                " The collection's deploy/rbac.yaml grants what the module needs, and lists at its end what some options add."
            }
            _ => "",
        };
        Code::Cluster.because(format!("Cannot use the cluster: {}{remedy}", text::sentence(&error.to_string())))
    }
}

pub fn transport_error(error: &(dyn Error + 'static)) -> ApiError {
    let mut innermost = error;
    loop {
        if let Some(cause) = tls::failure(innermost) {
            return ApiError::Tls(cause);
        }
        // An io::Error's `source` skips the error that it wraps.
        let wrapped = innermost.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
        match wrapped.map(|error| error as &(dyn Error + 'static)).or_else(|| innermost.source()) {
            Some(inner) => innermost = inner,
            None => return ApiError::NoAnswer(innermost.to_string()),
        }
    }
}
