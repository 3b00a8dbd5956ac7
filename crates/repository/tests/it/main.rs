//! Tests of the repository's writer, with real packages, real keys and this machine's apt.

mod adding;
mod fixture;
mod keys;
mod losses;
mod restoring;
mod retention;
