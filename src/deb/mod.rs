//! Debian packages: making them from a staging tree, and reading them.
