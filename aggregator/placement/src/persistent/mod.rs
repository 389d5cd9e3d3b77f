//! Collections whose clones share all that neither has changed since.
//!
//! They are made of flat pieces, since the index is scanned far more than a general persistent
//! tree allows, and has a few hundred bytes a node to spend. `triomphe`'s `Arc` has no weak count,
//! so finding that a piece is not shared costs one plain load.

mod column;
mod pieces;
mod pool;
mod table;

pub(crate) use column::Column;
pub(crate) use pieces::Pieces;
pub(crate) use pool::Pool;
pub(crate) use table::Table;
pub(crate) use triomphe::Arc as Shared;
