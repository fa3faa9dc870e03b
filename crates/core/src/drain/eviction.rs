//! What the answer to an eviction means.

use crate::model::ApiError;
use crate::text;

#[derive(Clone, Debug)]
pub enum EvictionRefusal {
    /// Holds the server's message.
    Budget(String),
    OverlappingBudgets,
    NamespaceTerminating,
    /// A webhook or a policy denied it. Its operator may still move the pod itself.
    Denied(String),
    /// The pod is gone, or a new pod has its name. The watch will show which.
    Outdated,
    /// The request failed, which says nothing about the pod.
    Failed(ApiError),
}

impl From<ApiError> for EvictionRefusal {
    /// Reads the message, since no field distinguishes a webhook from RBAC, or overlapping budgets from a server error.
    fn from(error: ApiError) -> Self {
        let ApiError::Status(status) = &error else { return Self::Failed(error) };
        let message = &status.message;
        let denied = || Self::Denied(text::quote(message));
        match status.code {
            _ if message.contains("admission webhook") && message.contains("denied") => denied(),
            _ if status.cause("NamespaceTerminating").is_some() => Self::NamespaceTerminating,
            429 if let Some(cause) = status.cause("DisruptionBudget") => Self::Budget(text::quote(cause)),
            429 if message.contains("disruption budget") => Self::Budget(text::quote(message)),
            500 if message.contains("more than one PodDisruptionBudget") => Self::OverlappingBudgets,
            403 if ["cannot create resource \"", "cannot delete resource \"", "cannot impersonate"]
                .iter()
                .any(|words| message.contains(words)) =>
            {
                Self::Failed(error)
            }
            404 | 409 => Self::Outdated,
            400 | 403 | 422 => denied(),
            _ => Self::Failed(error),
        }
    }
}
