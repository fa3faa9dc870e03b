//! Which pods and workloads a health check judges.

use crate::model::{Labels, Selector};

/// Which pods and workloads the user wants checked.
#[derive(Clone, Default)]
pub struct Filter {
    pub namespaces: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    pub excluded: Option<Selector>,
}

impl Filter {
    pub fn admits_namespace(&self, namespace: &str) -> bool {
        let listed = |list: &[String]| list.iter().any(|name| name == namespace);
        (self.namespaces.is_empty() || listed(&self.namespaces)) && !listed(&self.excluded_namespaces)
    }

    pub fn admits(&self, namespace: &str, labels: &Labels) -> bool {
        self.admits_namespace(namespace) && !self.excluded.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}
