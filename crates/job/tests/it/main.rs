//! Tests of whole jobs on the host, with a module for each gate. `fixture.rs` shows how to write
//! such a test. Gates that need a Debian root are tested in the workspace's `tests/it/gates`.

mod contents;
mod debug_info;
mod depends;
mod descriptions;
mod develop;
mod distribution;
mod fixture;
mod headers;
mod load;
mod losses;
mod modules;
mod oracle;
mod prebuilt;
mod report;
mod smoke;
mod spec;
mod symbols;
mod types;
