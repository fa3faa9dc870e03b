//! The health options.

use noderoll_core::health::Filter;

use super::{gates, object_names, selector, skips};
use crate::ansible::Args;
use crate::failure::Outcome;
use crate::kube::health::HealthOptions;

pub fn read(args: &Args) -> Outcome<HealthOptions> {
    Ok(HealthOptions {
        wait: args.flag("wait"),
        stable_for: args.duration("stable_for"),
        filter: Filter {
            namespaces: object_names(args, "health_namespaces")?,
            excluded_namespaces: object_names(args, "health_exclude_namespaces")?,
            excluded: args
                .text("health_exclude_selector")
                .map(|text| selector("health_exclude_selector", &text))
                .transpose()?,
        },
        affected_only: args.text("health_scope").as_deref() == Some("affected"),
        tolerate_existing: args.flag("tolerate_existing"),
        gates: gates::read(args)?,
        skip_storage: skips(args, "storage"),
    })
}
