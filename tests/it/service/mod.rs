//! debwright's own package, and its service under real systemd.

mod builds;
mod confinement;
mod executors;
mod integration;
mod landing;
mod lifecycle;
mod machine;
mod operators;
mod package;
mod s3;
mod stacks;
mod targets;
mod users;
mod year;
