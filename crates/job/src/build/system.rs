//! Detects a project's build system.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::config::build::Build;
use debwright_model::config::package::Packager;

/// The usual names of a script that writes `configure`.
const GENERATORS: [&str; 3] = ["autogen.sh", "bootstrap.sh", "bootstrap"];

/// How a project is built.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BuildSystem {
    /// The commands in `build.run`.
    Custom,
    CMake,
    Meson,
    Autotools(Configure),
    Make,
    /// `dpkg-buildpackage`, with the project's `debian/` directory.
    Debian,
    /// CMake, followed by CPack.
    CPack,
}

/// Where `configure` comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Configure {
    Committed,
    Autoreconf,
    /// The project's script with this name generates it.
    Script(&'static str),
}

impl BuildSystem {
    /// Detects the build system from the project's files. `exists` reports whether the source tree
    /// has a path.
    pub fn detect(
        config: &Build,
        packager: Packager,
        exists: &dyn Fn(&Path) -> bool,
    ) -> Result<Self> {
        if let Some(dir) = &config.dir
            && !exists(dir)
        {
            bail!("the source has no directory {} (build.dir)", dir.display());
        }
        let has = |name: &str| exists(&config.dir_in(Path::new("")).join(name));
        let generator = GENERATORS.into_iter().find(|name| has(name)).map(Configure::Script);

        let require = |name: &str| {
            ensure!(
                has(name),
                Diagnostic::new(format!(
                    "package.from is \"{packager}\", but the source has no {name}"
                ))
                .hint("set build.dir to the directory that has it, or remove package.from")
            );
            Ok(())
        };
        if packager == Packager::Debian {
            require("debian/control").and(require("debian/rules")).map(|()| Self::Debian)
        } else if packager == Packager::CPack {
            require("CMakeLists.txt").map(|()| Self::CPack)
        } else if !config.run.is_empty() {
            Ok(Self::Custom)
        } else if has("CMakeLists.txt") {
            Ok(Self::CMake)
        } else if has("meson.build") {
            Ok(Self::Meson)
        } else if has("configure.ac") || has("configure.in") {
            // Even a committed `configure` is generated again. A checkout does not have the file
            // times that would keep make from regenerating it.
            Ok(Self::Autotools(generator.unwrap_or(Configure::Autoreconf)))
        } else if has("configure") {
            Ok(Self::Autotools(Configure::Committed))
        } else if has("GNUmakefile") || has("makefile") || has("Makefile") {
            Ok(Self::Make)
        } else if let Some(generator) = generator
            && has("autogen.sh")
        {
            Ok(Self::Autotools(generator))
        } else {
            let directory = match &config.dir {
                Some(dir) => dir.to_string_lossy(),
                None => "the top of the source".into(),
            };
            let message = format!(
                "{directory} has no CMakeLists.txt, meson.build, configure.ac, configure or \
                 Makefile"
            );
            let hint = "set build.dir to the directory that has such a file, or put the build \
                        commands into build.run";
            bail!(Diagnostic::new(message).hint(hint))
        }
    }

    /// Returns the programs that this build system needs, apart from the compiler.
    pub fn tools(self, config: &Build) -> Vec<&'static str> {
        match self {
            Self::Custom => vec![],
            Self::Debian => vec!["dpkg-buildpackage", "fakeroot"],
            // CPack runs `file` to find the programs and libraries.
            Self::CPack => {
                [Self::CMake.tools(config), vec!["cpack", "dpkg-shlibdeps", "file"]].concat()
            }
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
            Self::Debian => "dpkg-buildpackage",
            Self::CPack => "CPack",
        })
    }
}
