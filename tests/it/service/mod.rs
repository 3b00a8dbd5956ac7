//! debwright's own package, and its service under real systemd.

mod confinement;
mod lifecycle;
mod machine;
mod package;
mod users;
