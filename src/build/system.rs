//! The build systems that are recognised, and the shell lines that drive each.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};

use crate::config::build::Build;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BuildSystem {
    /// The config's own `run` lines.
    Custom,
    CMake,
    Meson,
    Autotools {
        generate: bool,
    },
    Make,
}

impl BuildSystem {
    /// `exists` answers for a path in the source.
    pub fn detect(config: &Build, exists: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let any = |names: &[&str]| names.iter().any(|name| exists(Path::new(name)));
        Ok(match () {
            () if !config.run.is_empty() => Self::Custom,
            () if any(&["CMakeLists.txt"]) => Self::CMake,
            () if any(&["meson.build"]) => Self::Meson,
            // A committed `configure` has lost the file times that keep make from remaking it.
            () if any(&["configure.ac", "configure.in"]) => Self::Autotools { generate: true },
            () if any(&["configure"]) => Self::Autotools { generate: false },
            () if any(&["GNUmakefile", "makefile", "Makefile"]) => Self::Make,
            () => bail!(
                "the top of the source has no CMakeLists.txt, meson.build, configure.ac, configure or Makefile; \
                 say how to build it with build.run"
            ),
        })
    }

    pub fn tools(self, config: &Build) -> Vec<&'static str> {
        match self {
            Self::Custom => vec![],
            Self::CMake if config.args.iter().any(|arg| arg.ends_with("Ninja")) => {
                vec!["cmake", "ninja"]
            }
            Self::CMake => vec!["cmake", "make"],
            Self::Meson => vec!["meson", "ninja"],
            Self::Autotools { generate: true } => vec!["autoreconf", "make"],
            Self::Autotools { generate: false } | Self::Make => vec!["make"],
        }
    }

    /// Each runs in the source checkout. The config's arguments come last, so that they win.
    pub fn lines(self, config: &Build) -> Vec<String> {
        let args: String = config.args.iter().map(|arg| format!(" {}", word(arg))).collect();
        match self {
            Self::Custom => config.run.clone(),
            Self::CMake => vec![
                // CMake does not read CPPFLAGS.
                format!(
                    "CFLAGS=\"$CFLAGS $CPPFLAGS\" CXXFLAGS=\"$CXXFLAGS $CPPFLAGS\" cmake -S . -B \"$DEBWRIGHT_BUILD_DIR\" \
                     --no-warn-unused-cli -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=\"$PREFIX\" \
                     -DCMAKE_INSTALL_LIBDIR=\"${{LIBDIR#\"$PREFIX\"/}}\" -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON \
                     -DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON $([ \"$PREFIX\" != /usr ] || \
                     echo -DCMAKE_INSTALL_SYSCONFDIR=/etc -DCMAKE_INSTALL_LOCALSTATEDIR=/var){args}"
                ),
                "cmake --build \"$DEBWRIGHT_BUILD_DIR\" --parallel \"$DEBWRIGHT_JOBS\"".to_owned(),
                "cmake --install \"$DEBWRIGHT_BUILD_DIR\"".to_owned(),
            ],
            Self::Meson => vec![
                format!(
                    "meson setup \"$DEBWRIGHT_BUILD_DIR\" --buildtype=plain --wrap-mode=nodownload --prefix=\"$PREFIX\" --libdir=\"$LIBDIR\"{args}"
                ),
                "ninja -C \"$DEBWRIGHT_BUILD_DIR\" -j \"$DEBWRIGHT_JOBS\"".to_owned(),
                "meson install -C \"$DEBWRIGHT_BUILD_DIR\" --no-rebuild".to_owned(),
            ],
            Self::Autotools { generate } => {
                let configure = format!(
                    "sh ./configure --prefix=\"$PREFIX\" --libdir=\"$LIBDIR\" \
                     $([ \"$PREFIX\" != /usr ] || echo --sysconfdir=/etc --localstatedir=/var){args}"
                );
                let rest = [
                    configure,
                    "make -j \"$DEBWRIGHT_JOBS\"".to_owned(),
                    "make install DESTDIR=\"$DESTDIR\"".to_owned(),
                ];
                generate
                    .then(|| "autoreconf --force --install".to_owned())
                    .into_iter()
                    .chain(rest)
                    .collect()
            }
            Self::Make => {
                // Makefiles spell these in either case, and often assign them outright.
                let places = format!(
                    "PREFIX=\"$PREFIX\" prefix=\"$PREFIX\" LIBDIR=\"$LIBDIR\" libdir=\"$LIBDIR\"{args}"
                );
                vec![
                    format!("make -j \"$DEBWRIGHT_JOBS\" {places}"),
                    format!("make install DESTDIR=\"$DESTDIR\" {places}"),
                ]
            }
        }
    }
}

/// Arguments by which a build system would drop our flags, and the flags to put back in front.
const FLAG_ARGUMENTS: [(&str, &str); 6] = [
    ("-DCMAKE_C_FLAGS -Dc_args", "$CFLAGS $CPPFLAGS"),
    ("-DCMAKE_CXX_FLAGS -Dcpp_args", "$CXXFLAGS $CPPFLAGS"),
    (
        "-DCMAKE_SHARED_LINKER_FLAGS -DCMAKE_EXE_LINKER_FLAGS -Dc_link_args -Dcpp_link_args LDFLAGS",
        "$LDFLAGS",
    ),
    ("CFLAGS", "$CFLAGS"),
    ("CXXFLAGS", "$CXXFLAGS"),
    ("CPPFLAGS", "$CPPFLAGS"),
];

/// One of the config's arguments as a shell word. Flags in it add to ours.
fn word(arg: &str) -> String {
    // Meson's list syntax has no room for more.
    let (name, value) =
        arg.split_once('=').filter(|(_, value)| !value.starts_with('[')).unwrap_or_default();
    match FLAG_ARGUMENTS.iter().find(|(names, _)| names.split(' ').any(|known| known == name)) {
        Some((_, ours)) => format!("{name}=\"{ours} \"{}", quote(value)),
        None => quote(arg),
    }
}

/// One shell word, in which only the build's own variables, such as `$DEBWRIGHT_BUILD`, expand.
fn quote(arg: &str) -> String {
    if !arg.is_empty() && arg.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./:,+".contains(c)) {
        return arg.to_owned();
    }
    let escaped =
        arg.replace('\\', "\\\\").replace('"', "\\\"").replace('`', "\\`").replace('$', "\\$");
    let ours = [
        "DEBWRIGHT_VERSION_DIR",
        "DEBWRIGHT_VERSION",
        "DEBWRIGHT_BUILD_DIR",
        "DEBWRIGHT_BUILD",
        "PREFIX",
        "LIBDIR",
    ];
    let expanded = ours.iter().fold(escaped, |text, name| {
        text.replace(&format!("\\${{{name}}}"), &format!("${{{name}}}"))
            .replace(&format!("\\${name}"), &format!("${name}"))
    });
    format!("\"{expanded}\"")
}

impl fmt::Display for BuildSystem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Custom => "build.run",
            Self::CMake => "CMake",
            Self::Meson => "Meson",
            Self::Autotools { .. } => "autotools",
            Self::Make => "make",
        })
    }
}

#[test]
fn only_the_builds_own_variables_expand_in_arguments() {
    let word = quote(r#"-DX=$DEBWRIGHT_BUILD ${PREFIX}/a $ORIGIN $(id) `id` "q" \ 'r'"#);
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &format!("printf %s {word}")])
        .envs([("DEBWRIGHT_BUILD", "7"), ("PREFIX", "/usr")]);
    assert_eq!(shell.output().unwrap().stdout, br#"-DX=7 /usr/a $ORIGIN $(id) `id` "q" \ 'r'"#);
}
