//! What a foreign target's build layer has beside the distribution's packages.

use debwright_model::Architecture;

/// Has the target's `cc`, `ldd` and the like under their plain names, and `qemu`.
pub const CROSS_TOOLS: &str = "/usr/lib/debwright/cross";

/// Where pkg-config is to look for the target's modules, and for no others.
pub fn pkg_config_directories(architecture: &Architecture) -> String {
    format!("/usr/lib/{}/pkgconfig:/usr/lib/pkgconfig:/usr/share/pkgconfig", architecture.triplet)
}

/// Shell lines after which a script compiles for the target, and `$EMULATOR` starts its programs.
pub fn cross_shell(architecture: &Architecture) -> String {
    format!(
        "export PATH={CROSS_TOOLS}:$PATH CC={CROSS_TOOLS}/cc CXX={CROSS_TOOLS}/c++ \
         EMULATOR={CROSS_TOOLS}/qemu PKG_CONFIG_LIBDIR={}\n",
        pkg_config_directories(architecture)
    )
}
