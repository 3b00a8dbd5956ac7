//! The layout of GPU toolkits: NVIDIA's own CUDA, conda-forge's CUDA, and ROCm.

use std::path::{Path, PathBuf};

use debwright_model::Architecture;

/// The prefixes that the vendors' packages install into.
pub const USUAL_PREFIXES: [&str; 2] = ["/usr/local/cuda", "/opt/rocm"];

/// The libraries that come with NVIDIA's driver and not with the toolkit, each with its SONAME.
pub const DRIVER_LIBRARIES: [(&str, &str); 4] = [
    ("cuda", "libcuda.so.1"),
    ("nvidia-ml", "libnvidia-ml.so.1"),
    ("nvcuvid", "libnvcuvid.so.1"),
    ("nvidia-encode", "libnvidia-encode.so.1"),
];

/// Returns the directory in which CUDA keeps the files for the host's processor. Only NVIDIA's own
/// layout links those files into the prefix itself.
pub fn cuda_target(prefix: &Path) -> PathBuf {
    let processor = match Architecture::host().name {
        "arm64" => "sbsa",
        _ => Architecture::host().processor(),
    };
    prefix.join(format!("targets/{processor}-linux"))
}

/// Returns the directories in which a toolkit may have libraries, with stub directories last. Some
/// of them may not exist.
pub fn library_directories(prefix: &Path) -> Vec<PathBuf> {
    let real = [
        cuda_target(prefix).join("lib"),
        prefix.join("lib64"),
        prefix.join("lib"),
        prefix.to_owned(),
    ];
    let stubs = real.clone().map(|directory| directory.join("stubs"));
    real.into_iter().chain(stubs).collect()
}

/// Returns whether the path is in a stub directory. A stub has the symbols of a driver's library
/// but none of its code, and is used only for linking.
pub fn is_stub(path: &Path) -> bool {
    path.iter().any(|part| part == "stubs")
}
