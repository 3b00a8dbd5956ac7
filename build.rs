//! Gives the program a digest of its source. Two machines that share a job must run the same code,
//! and the version number alone does not tell.

use sha2::{Digest, Sha256};

fn main() -> std::io::Result<()> {
    let mut digest = Sha256::new();
    for top in ["Cargo.lock", "src"] {
        println!("cargo::rerun-if-changed={top}");
        for entry in walkdir::WalkDir::new(top).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                digest.update(std::fs::read(entry.path())?);
            }
        }
    }
    println!("cargo::rustc-env=SOURCE_DIGEST={:.12}", format!("{:x}", digest.finalize()));
    Ok(())
}
