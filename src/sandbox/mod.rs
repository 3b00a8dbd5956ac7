//! The sandbox in which builds and tests run.
