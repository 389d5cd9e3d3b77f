//! Vendors' `NodeFeature` objects become one more source of Muster's features and labels.

mod object;
mod send;
mod watch;

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use kube::Client;

use crate::muster::Aggregators;
pub use send::Sent;

#[derive(Clone, clap::Args)]
#[group(id = "feature-options")]
#[command(next_help_heading = "NodeFeature objects")]
pub struct Options {
    /// Store vendors' NodeFeature objects in Muster; needs an admin token
    #[arg(long, env = "MUSTER_KUBE_IMPORT_FEATURES", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    pub import_features: bool,
    /// Only those in namespaces that match this label selector
    #[arg(long, env = "MUSTER_KUBE_FEATURE_NAMESPACES", value_name = "SELECTOR")]
    feature_namespaces: Option<String>,
    /// Let rules see their features, and publish none of their labels
    #[arg(long, env = "MUSTER_KUBE_DENY_FEATURE_LABELS", value_parser = BoolishValueParser::new())]
    deny_feature_labels: bool,
    /// Where NFD ran: the objects there give way to all others
    #[arg(
        long,
        env = "MUSTER_KUBE_NFD_NAMESPACE",
        value_name = "NAME",
        default_value = "node-feature-discovery"
    )]
    nfd_namespace: String,
}

#[derive(Clone)]
pub struct FeatureImporter {
    pub options: Options,
    pub client: Client,
    pub aggregators: Aggregators,
}
