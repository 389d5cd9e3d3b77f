//! The API's answers as rows and words. The command line and the site both show them through this.

pub mod alike;
pub mod binding;
pub mod capacity;
mod credentials;
mod csv;
pub mod device;
mod estate;
pub mod find;
pub mod health;
pub mod history;
mod item;
pub mod moment;
pub mod node;
pub mod part;
pub mod problem;
pub mod rule;
pub mod topology;
pub mod units;
pub mod why;
pub mod words;
mod yaml;

pub use item::{Item, OfNode};
pub use yaml::yaml;

pub use self::csv::csv_row;
