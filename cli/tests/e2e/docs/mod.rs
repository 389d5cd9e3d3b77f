//! The manual cannot rot. Its page on Kubernetes is run by the bridge's tests, and that on operations
//! by `deploy/test/production.sh`.

mod coverage;
mod generated;
mod mentions;
mod pages;
