//! Tests of how a staging tree becomes packages. They inspect the packages with Debian's own tools.

mod control;
mod depends;
mod drivers;
mod fixture;
mod policy;
mod real;
mod run_time;
mod splitting;
mod trees;
