//! Asks make what a plain Makefile does with the variables that debwright would pass to it.
//!
//! A variable on make's command line overrides every assignment, in every sub-make. That is the
//! only way to change a Makefile's `prefix = /usr/local`. However, it breaks a Makefile whose
//! `LIBDIR` is a source directory, or that adds `-Iinclude` to `CFLAGS`.

use std::path::Path;

use anyhow::Result;

use super::arguments::{self, FLAG_VARIABLES};
use super::flags::Flags;
use super::request::Request;

/// The make variables for install directories, which Makefiles spell in either case. Each is paired
/// with the environment variable that has its value.
const DIRECTORY_VARIABLES: [(&str, &str); 4] =
    [("PREFIX", "PREFIX"), ("prefix", "PREFIX"), ("LIBDIR", "LIBDIR"), ("libdir", "LIBDIR")];

// Dry runs pass these values, to see where they end up.
const MARKER_FLAG: &str = "-DDEBWRIGHT_MARK";
const MARKER_DIRECTORY: &str = "debwright-mark";

/// What `make install` would do.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum InstallBehavior {
    NoTarget,
    NoCommand,
    /// No command names a path under DESTDIR, although a script may still install there.
    #[default]
    Unclear,
    IntoDestdir,
}

impl InstallBehavior {
    /// Examines the Makefile. Like [`Makefile::survey`], this may leave files in the checkout.
    pub fn of(build: &Request, flags: &Flags) -> Result<Self> {
        Ok(DryRun::of(build, flags, "install")?.install)
    }
}

/// How a Makefile departs from the conventions. The default value describes a conventional one.
#[derive(Default)]
pub struct Makefile {
    /// The names in `DIRECTORY_VARIABLES` that the Makefile uses for another purpose.
    repurposed: Vec<&'static str>,
    /// The flag variables that the Makefile overwrites, so that only the command line can set them.
    overwritten_flags: Vec<&'static str>,
}

impl Makefile {
    /// Examines the Makefile with dry runs. This may leave files in the checkout, because a
    /// Makefile can run commands while make reads it.
    pub(crate) fn survey(build: &Request, flags: &Flags) -> Result<Self> {
        let installing = DryRun::of(build, flags, "install --print-data-base")?;
        // A plain `make` may enter directories that `make install` does not, such as the tests'.
        let compiling = DryRun::of(build, flags, "--print-data-base")?;

        let mut makefile = Self::default();
        for (name, _) in DIRECTORY_VARIABLES {
            let values = [installing.values(name), compiling.values(name)].concat();
            let (on_system, elsewhere): (Vec<&str>, Vec<&str>) = values
                .iter()
                .partition(|value| is_system_directory(value, &build.directories.source));
            let is_install_directory = if values.iter().all(|value| follows_prefix(value)) {
                true
            } else if !on_system.is_empty() && !elsewhere.is_empty() {
                // One sub-make installs into this directory, and another finds its sources there.
                false
            } else if installing.install == InstallBehavior::IntoDestdir {
                let words = format!("install {name}=/{MARKER_DIRECTORY}");
                DryRun::of(build, flags, &words)?.installs_to_marker
            } else {
                values.iter().all(|value| value.is_empty() || value.starts_with(['/', '$']))
            };
            if !is_install_directory {
                makefile.repurposed.push(name);
            }
        }

        for name in FLAG_VARIABLES {
            let mut changed = installing.values(name);
            changed.retain(|value| *value != MARKER_FLAG);
            let appends = changed.iter().any(|value| value.contains(MARKER_FLAG));
            if !changed.is_empty() && !appends {
                makefile.overwritten_flags.push(name);
            }
        }
        Ok(makefile)
    }

    /// Returns the shell line that runs make with `words`, the install directories and `args`.
    pub fn command(&self, words: &str, args: &[String]) -> String {
        let (in_environment, on_command_line): (Vec<_>, Vec<_>) = args.iter().partition(|arg| {
            arguments::flag_variable(arg)
                .is_some_and(|name| !self.overwritten_flags.contains(&name))
        });

        let mut line: Vec<_> =
            in_environment.into_iter().map(|arg| arguments::shell_word(arg)).collect();
        if !self.repurposed.is_empty() {
            // The environment would still override an assignment with `?=`.
            line.push(format!("env -u {}", self.repurposed.join(" -u ")));
        }
        line.push(format!("make {words}"));
        for (name, source) in DIRECTORY_VARIABLES {
            if !self.repurposed.contains(&name) {
                line.push(format!("{name}=\"${source}\""));
            }
        }
        line.extend(on_command_line.into_iter().map(|arg| arguments::shell_word(arg)));
        line.join(" ")
    }
}

/// Whether a value is clearly the usual prefix, or a directory under the prefix.
fn follows_prefix(value: &str) -> bool {
    ["/usr", "/usr/local"].contains(&value)
        || starts_with_variable(value, &["prefix", "exec_prefix"])
}

/// Whether a value is clearly a directory outside the source tree.
fn is_system_directory(value: &str, source: &Path) -> bool {
    (value.starts_with('/') && !Path::new(value).starts_with(source))
        || starts_with_variable(value, &["prefix", "exec_prefix", "libdir", "home"])
}

/// Whether a value starts with one of these variables, in any case and with either kind of bracket.
fn starts_with_variable(value: &str, names: &[&str]) -> bool {
    let value = value.to_lowercase().replace('{', "(").replace('}', ")");
    names.iter().any(|name| value.starts_with(&format!("$({name})")))
}

/// What the output of `make --dry-run` shows.
#[derive(Default)]
struct DryRun {
    install: InstallBehavior,
    installs_to_marker: bool,
    /// The relevant variables and their values, once for each sub-make that defines them.
    variables: Vec<(String, String)>,
    /// Whether the parser is inside the output of `--print-data-base`.
    in_database: bool,
}

impl DryRun {
    fn of(build: &Request, flags: &Flags, words: &str) -> Result<Self> {
        let mut markers = String::new();
        let mut other_args = String::new();
        for arg in &build.config.args {
            match arguments::flag_variable(arg) {
                Some(name) => markers += &format!(" {name}={MARKER_FLAG}"),
                None => other_args += &format!(" {}", arguments::shell_word(arg)),
            }
        }
        let command = format!(
            "env -u PREFIX -u LIBDIR LC_ALL=C{markers} \
             make --dry-run --keep-going DESTDIR=\"$DESTDIR\" {words}{other_args}"
        );

        let mut dry_run = Self::default();
        let destdir = format!("{}/", build.directories.staging.display());
        build.query(&command, flags.variables(), |line| dry_run.parse_line(line, &destdir))?;
        Ok(dry_run)
    }

    fn parse_line(&mut self, line: &str, destdir: &str) {
        if line.starts_with("# Make data base") {
            self.in_database = true;
        } else if line.starts_with("# Finished Make data base") {
            self.in_database = false;
        } else if line.starts_with("make: *** No rule to make target 'install'.") {
            self.install = InstallBehavior::NoTarget;
        } else if line.starts_with("make: Nothing to be done for 'install'")
            || line.starts_with("make: 'install' is up to date")
        {
            self.install = InstallBehavior::NoCommand;
        } else if self.in_database {
            let (name, value) = line.split_once('=').unwrap_or_default();
            let name = name.trim_end_matches([' ', ':']);
            let is_relevant = FLAG_VARIABLES.contains(&name)
                || DIRECTORY_VARIABLES.iter().any(|(known, _)| *known == name);
            if is_relevant {
                self.variables.push((name.to_owned(), value.trim().to_owned()));
            }
        } else {
            for path in line.replace(['"', '\''], "").split(destdir).skip(1) {
                self.install = InstallBehavior::IntoDestdir;
                if path.trim_start_matches('/').starts_with(MARKER_DIRECTORY) {
                    self.installs_to_marker = true;
                }
            }
        }
    }

    fn values(&self, name: &str) -> Vec<&str> {
        let matching = self.variables.iter().filter(|(known, _)| known == name);
        matching.map(|(_, value)| value.as_str()).collect()
    }
}
