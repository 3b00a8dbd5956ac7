//! Runs of every kind. `next` decides, `steps` does, and `driver` is the loop between the two.

mod attempt_logs;
mod call;
mod cancel;
mod changes;
mod driver;
mod facts;
mod host;
mod jobs;
pub mod local;
mod log;
mod moves;
mod naming;
mod next;
mod options;
mod plan;
mod planner;
pub mod preflight;
mod prune;
mod push;
mod queue;
pub mod remotes;
mod session;
mod steps;
mod tags;
pub mod trial;
mod watch;
mod work;
mod world;

pub use attempt_logs::attempt_of;
pub use call::{release, release_if_due};
pub use cancel::cancel;
pub use moves::{RolledBack, finish_synced, promote, rollback};
pub use options::Options;
pub use session::{Progress, Session};
pub use tags::tag_name;
