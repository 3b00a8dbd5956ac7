//! Tests of how the config is read, and of the errors for mistakes in it.

mod executors;
mod fixture;
mod package;
mod stacks;
mod targets;
mod values;
