//! Supports a project's own packaging, which is its `debian/` directory or its CPack settings.
//!
//! The project's tools make the packages during the build. Beforehand, [`SourceControl`] names what
//! they need, [`changelog`] gives them the release's entry, and [`database`] shows them the
//! packages of the projects in `needs`. Afterwards, [`OwnPackages`] checks the result, and adds the
//! control fields that only debwright knows.

pub mod changelog;
pub mod database;
mod packages;
mod source_control;

pub use packages::OwnPackages;
pub use source_control::SourceControl;
