//! The settings for building for another architecture with the distribution's cross compiler.

use debwright_model::Architecture;
use debwright_sandbox::{CROSS_TOOLS, pkg_config_directories};

/// Returns the environment variables that every build system reads. `build.env` can override them.
pub(crate) fn variables(target: &Architecture) -> Vec<(&'static str, String)> {
    let prefix = target.tool_prefix();
    let tools = [
        ("CC", "gcc"),
        ("CXX", "g++"),
        ("AR", "ar"),
        ("RANLIB", "ranlib"),
        ("STRIP", "strip"),
        ("OBJCOPY", "objcopy"),
    ];
    let mut variables = tools.map(|(name, tool)| (name, format!("{prefix}-{tool}"))).to_vec();
    variables.extend([
        ("CC_FOR_BUILD", "gcc".to_owned()),
        ("CXX_FOR_BUILD", "g++".to_owned()),
        ("PKG_CONFIG", "pkg-config".to_owned()),
        ("PKG_CONFIG_LIBDIR", pkg_config_directories(target)),
        ("DEB_HOST_ARCH", target.name.to_owned()),
        ("DEB_HOST_GNU_TYPE", prefix),
        ("DEB_HOST_MULTIARCH", target.triplet.to_owned()),
        ("DEB_BUILD_GNU_TYPE", Architecture::host().tool_prefix()),
    ]);
    variables
}

pub(crate) fn cmake_arguments(target: &Architecture) -> String {
    format!(
        " -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR={} \
         -DCMAKE_CROSSCOMPILING_EMULATOR={CROSS_TOOLS}/qemu",
        target.processor()
    )
}

pub(crate) const MESON_ARGUMENTS: &str = " --cross-file \"$HOME/cross.ini\"";

/// Returns the shell line that writes Meson's cross file. Meson reads the other settings from the
/// environment.
pub(crate) fn write_meson_cross_file(target: &Architecture) -> String {
    let cpu = target.processor();
    let family = match cpu {
        "i686" => "x86",
        "ppc64le" => "ppc64",
        other => other.trim_end_matches("el"),
    };
    let endian = if target.is_little_endian() { "little" } else { "big" };
    format!(
        "printf '%s\\n' [binaries] \"exe_wrapper = '{CROSS_TOOLS}/qemu'\" \
         \"cmake = 'cmake'\" [host_machine] \"system = 'linux'\" \"cpu_family = '{family}'\" \
         \"cpu = '{cpu}'\" \"endian = '{endian}'\" >\"$HOME/cross.ini\""
    )
}

pub(crate) const CONFIGURE_ARGUMENTS: &str =
    " --build=\"$DEB_BUILD_GNU_TYPE\" --host=\"$DEB_HOST_GNU_TYPE\"";

/// On make's command line, these variables override even a Makefile's `CC = gcc`.
pub(crate) const MAKE_ARGUMENTS: &str = " CC=\"$CC\" CXX=\"$CXX\"";
