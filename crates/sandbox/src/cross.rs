//! The paths and variables for cross-compiling in a foreign target's build layer.

use debwright_model::Architecture;

/// The directory that contains `qemu`, and the target's `cc`, `ldd` and similar tools under their
/// unprefixed names.
pub const CROSS_TOOLS: &str = "/usr/lib/debwright/cross";

/// Returns a pkg-config search path that finds only the target's modules.
pub fn pkg_config_directories(architecture: &Architecture) -> String {
    format!("/usr/lib/{}/pkgconfig:/usr/lib/pkgconfig:/usr/share/pkgconfig", architecture.triplet)
}

/// Returns shell code that makes a script compile for the target. It also sets `$EMULATOR` to the
/// command that runs the target's programs.
pub fn cross_shell(architecture: &Architecture) -> String {
    format!(
        "export PATH={CROSS_TOOLS}:$PATH CC={CROSS_TOOLS}/cc CXX={CROSS_TOOLS}/c++ \
         EMULATOR={CROSS_TOOLS}/qemu PKG_CONFIG_LIBDIR={}\n",
        pkg_config_directories(architecture)
    )
}
