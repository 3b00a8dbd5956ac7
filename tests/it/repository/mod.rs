//! The APT repository, its channels and its keys.
