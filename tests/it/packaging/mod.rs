//! The packages that a staging tree becomes.
