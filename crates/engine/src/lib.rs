//! The release engine.

pub mod channels;
pub mod driver;
pub mod history;
pub mod journal;
pub mod landing;
pub mod log;
pub mod lookup;
pub mod notify;
pub mod planning;
pub mod queries;
pub mod release;
pub mod session;
pub mod slots;
pub mod stacks;
pub mod targets;
