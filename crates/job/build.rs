//! Computes a digest of the source code that runs a job. A daemon and its executors must run the
//! same code, and the version number alone does not guarantee that.

use sha2::{Digest, Sha256};

/// This crate, the crates that it depends on, and the versions of all other dependencies.
const SOURCES: [&str; 7] = [
    "../../Cargo.lock",
    "../base/src",
    "../deb/src",
    "../model/src",
    "../payload/src",
    "../sandbox/src",
    "src",
];

fn main() -> std::io::Result<()> {
    let mut digest = Sha256::new();
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
        for entry in walkdir::WalkDir::new(source).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                digest.update(std::fs::read(entry.path())?);
            }
        }
    }
    println!("cargo::rustc-env=SOURCE_DIGEST={:.12}", format!("{:x}", digest.finalize()));
    Ok(())
}
