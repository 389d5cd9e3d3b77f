//! The site, in Chromium and beside the command. Screenshots are left in `target/tmp/site/`.

mod browsing;
mod downloads;
mod fleets;
mod looks;
