//! Jobs on other machines. A [`Link`] starts `debwright job` there and passes it orders; [`serve`]
//! is that other side. All goes through its input and output, so the two share no files.

mod launch;
mod line;
mod link;
mod messages;
mod received;
mod serve;
mod serving;
mod store;
mod tree;
mod unused;
mod wire;

pub use launch::{Lost, StillQueued, Ticket};
pub use link::Link;
pub use serve::serve;
pub use serving::Stock;
pub use tree::Tree;
