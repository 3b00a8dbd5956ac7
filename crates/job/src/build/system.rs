//! The build systems that are recognised.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};
use debwright_model::config::build::Build;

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

impl BuildSystem {
    /// `exists` answers for a path in the source.
    pub fn detect(config: &Build, exists: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let any = |names: &[&str]| {
            names.iter().any(|name| exists(&config.dir_in(Path::new("")).join(name)))
        };
        if let Some(dir) = config.dir.as_ref().filter(|dir| !exists(dir)) {
            bail!("the source has no directory {} (build.dir)", dir.display());
        }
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
                "{} has no CMakeLists.txt, meson.build, configure.ac, configure or Makefile; \
                 name the directory that has one in build.dir, or say how to build it with build.run",
                config
                    .dir
                    .as_ref()
                    .map_or("the top of the source".into(), |dir| dir.to_string_lossy())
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
