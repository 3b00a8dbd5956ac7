//! The build systems that are recognised, and the shell lines that drive each.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};

use super::arguments::word;
use super::makefile::Makefile;
use super::script::{Script, start};
use crate::config::build::Build;

/// The usual names of a script that writes `configure`.
const GENERATORS: [&str; 3] = ["autogen.sh", "bootstrap.sh", "bootstrap"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BuildSystem {
    /// The config's own `run` lines.
    Custom,
    CMake,
    Meson,
    Autotools(Configure),
    Make,
}

/// Where `configure` comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Configure {
    Committed,
    Autoreconf,
    Script(&'static str),
}

/// What was learnt by asking the source's own build files.
#[derive(Default)]
pub struct Survey {
    pub makefile: Makefile,
    pub script: Script,
}

/// Each line runs in the source checkout.
pub struct Lines {
    /// These find the tools and libraries, and compile none of the project.
    pub configure: Vec<String>,
    pub compile: Vec<String>,
}

impl BuildSystem {
    /// `exists` answers for a path in the source.
    pub fn detect(config: &Build, exists: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let any = |names: &[&str]| names.iter().any(|name| exists(Path::new(name)));
        let script = GENERATORS.into_iter().find(|name| any(&[name])).map(Configure::Script);
        Ok(match script {
            _ if !config.run.is_empty() => Self::Custom,
            _ if any(&["CMakeLists.txt"]) => Self::CMake,
            _ if any(&["meson.build"]) => Self::Meson,
            // A committed `configure` has lost the file times that keep make from remaking it.
            _ if any(&["configure.ac", "configure.in"]) => {
                Self::Autotools(script.unwrap_or(Configure::Autoreconf))
            }
            _ if any(&["configure"]) => Self::Autotools(Configure::Committed),
            _ if any(&["GNUmakefile", "makefile", "Makefile"]) => Self::Make,
            Some(script) if any(&["autogen.sh"]) => Self::Autotools(script),
            _ => bail!(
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
            Self::Autotools(Configure::Committed) | Self::Make => vec!["make"],
            Self::Autotools(_) => vec!["autoreconf", "make"],
        }
    }

    /// The config's arguments come last, so that they win.
    pub fn lines(self, args: &[String], run: &[String], survey: &Survey) -> Lines {
        let words: String = args.iter().map(|arg| format!(" {}", word(arg))).collect();
        let owned = |lines: [&str; 2]| lines.map(String::from).to_vec();
        match self {
            Self::Custom => Lines { configure: Vec::new(), compile: run.to_vec() },
            Self::CMake => Lines {
                // CMake does not read CPPFLAGS.
                configure: vec![format!(
                    "CFLAGS=\"$CFLAGS $CPPFLAGS\" CXXFLAGS=\"$CXXFLAGS $CPPFLAGS\" cmake -S . -B \"$DEBWRIGHT_BUILD_DIR\" \
                     --no-warn-unused-cli -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=\"$PREFIX\" \
                     -DCMAKE_INSTALL_LIBDIR=\"${{LIBDIR#\"$PREFIX\"/}}\" -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON \
                     -DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON $([ \"$PREFIX\" != /usr ] || \
                     echo -DCMAKE_INSTALL_SYSCONFDIR=/etc -DCMAKE_INSTALL_LOCALSTATEDIR=/var){words}"
                )],
                compile: owned([
                    "cmake --build \"$DEBWRIGHT_BUILD_DIR\" --parallel \"$DEBWRIGHT_JOBS\"",
                    "cmake --install \"$DEBWRIGHT_BUILD_DIR\"",
                ]),
            },
            Self::Meson => Lines {
                configure: vec![format!(
                    "meson setup \"$DEBWRIGHT_BUILD_DIR\" --buildtype=plain --wrap-mode=nodownload --prefix=\"$PREFIX\" --libdir=\"$LIBDIR\"{words}"
                )],
                compile: owned([
                    "ninja -C \"$DEBWRIGHT_BUILD_DIR\" -j \"$DEBWRIGHT_JOBS\"",
                    "meson install -C \"$DEBWRIGHT_BUILD_DIR\" --no-rebuild",
                ]),
            },
            Self::Autotools(origin) => {
                let configure = survey.script.call() + &words;
                Lines {
                    configure: origin.line().into_iter().chain([configure]).collect(),
                    compile: owned([
                        "make -j \"$DEBWRIGHT_JOBS\"",
                        "make install DESTDIR=\"$DESTDIR\"",
                    ]),
                }
            }
            Self::Make => Lines {
                configure: Vec::new(),
                compile: vec![
                    survey.makefile.call("-j \"$DEBWRIGHT_JOBS\"", args),
                    survey.makefile.call("install DESTDIR=\"$DESTDIR\"", args),
                ],
            },
        }
    }
}

impl Configure {
    fn line(self) -> Option<String> {
        let autoreconf = "autoreconf --force --install";
        match self {
            Self::Committed => None,
            Self::Autoreconf => Some(autoreconf.to_owned()),
            // A script may want the network, or be for something else, where autoreconf is enough.
            Self::Script(name) => Some(format!(
                "NOCONFIGURE=1 {} && [ -n \"$(find configure -newer .git/HEAD)\" ] || {autoreconf}",
                start(name)
            )),
        }
    }
}

impl fmt::Display for BuildSystem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Custom => "build.run",
            Self::CMake => "CMake",
            Self::Meson => "Meson",
            Self::Autotools(_) => "autotools",
            Self::Make => "make",
        })
    }
}
