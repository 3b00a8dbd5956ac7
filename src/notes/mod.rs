//! Release notes from commit messages.
