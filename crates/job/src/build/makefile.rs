//! What a plain Makefile does with the variables that we would give it, learnt from make itself.
//!
//! A variable on make's command line overrides every assignment, in every sub-make. That is the
//! only way to move a Makefile's `prefix = /usr/local`, but it breaks one whose `LIBDIR` is a directory
//! of its sources, or that adds `-Iinclude` to `CFLAGS`.

use std::path::Path;

use anyhow::Result;

use super::arguments::{self, FLAG_VARIABLES};
use super::flags::Flags;
use super::request::Request;

/// Makefiles spell these in either case. Each has the variable that holds our value.
const PLACES: [(&str, &str); 4] =
    [("PREFIX", "PREFIX"), ("prefix", "PREFIX"), ("LIBDIR", "LIBDIR"), ("libdir", "LIBDIR")];
const MARKED_FLAG: &str = "-DDEBWRIGHT_MARK";
const MARKED_PLACE: &str = "debwright-mark";

/// What `make install` would do.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Install {
    NoTarget,
    NoCommand,
    /// No command names a path under DESTDIR. A script still may.
    #[default]
    Unclear,
    IntoDestdir,
}

impl Install {
    /// May leave files in the checkout, as [`Makefile::survey`] may.
    pub fn of(build: &Request, flags: &Flags) -> Result<Self> {
        Ok(DryRun::of(build, flags, "install")?.install)
    }
}

/// By default: one that takes every variable in the usual way.
#[derive(Default)]
pub struct Makefile {
    /// The names among `PLACES` by which it means something else.
    own: Vec<&'static str>,
    /// The flags that it assigns outright, so that only the command line reaches them.
    assigned_flags: Vec<&'static str>,
}

impl Makefile {
    /// May leave files in the checkout, as a Makefile can write while it is read.
    pub fn survey(build: &Request, flags: &Flags) -> Result<Self> {
        let plain = DryRun::of(build, flags, "install --print-data-base")?;
        // A plain `make` may enter directories that `make install` does not, such as the tests'.
        let compiling = DryRun::of(build, flags, "--print-data-base")?;
        let mut makefile = Self::default();
        for (name, _) in PLACES {
            let values = [plain.values(name), compiling.values(name)].concat();
            let (system, others): (Vec<&str>, Vec<&str>) = values
                .iter()
                .partition(|value| is_system_directory(value, &build.directories.source));
            let is_place = if values.iter().all(|value| follows_prefix(value)) {
                true
            } else if !system.is_empty() && !others.is_empty() {
                // One sub-make installs there and another finds its sources by it.
                false
            } else if plain.install == Install::IntoDestdir {
                let marked = format!("install {name}=/{MARKED_PLACE}");
                DryRun::of(build, flags, &marked)?.installs_to_mark
            } else {
                values.iter().all(|value| value.is_empty() || value.starts_with(['/', '$']))
            };
            makefile.own.extend((!is_place).then_some(name));
        }
        for name in FLAG_VARIABLES {
            let mut changed = plain.values(name);
            changed.retain(|value| *value != MARKED_FLAG);
            let adds = changed.iter().any(|value| value.contains(MARKED_FLAG));
            makefile.assigned_flags.extend((!changed.is_empty() && !adds).then_some(name));
        }
        Ok(makefile)
    }

    /// The shell line that calls make with `words`, the places, and the config's arguments.
    pub fn call(&self, words: &str, args: &[String]) -> String {
        let (in_environment, on_line): (Vec<_>, Vec<_>) = args.iter().partition(|arg| {
            arguments::flag_variable(arg).is_some_and(|name| !self.assigned_flags.contains(&name))
        });
        let mut line: Vec<_> = in_environment.into_iter().map(|arg| arguments::word(arg)).collect();
        if !self.own.is_empty() {
            // The environment would still win over `?=`.
            line.push(format!("env -u {}", self.own.join(" -u ")));
        }
        line.push(format!("make {words}"));
        let places = PLACES.iter().filter(|(name, _)| !self.own.contains(name));
        line.extend(places.map(|(name, ours)| format!("{name}=\"${ours}\"")));
        line.extend(on_line.into_iter().map(|arg| arguments::word(arg)));
        line.join(" ")
    }
}

/// Whether this is plainly the usual prefix, or a directory under it.
fn follows_prefix(value: &str) -> bool {
    ["/usr", "/usr/local"].contains(&value)
        || starts_with_variable(value, &["prefix", "exec_prefix"])
}

/// Whether this is plainly a directory outside the source.
fn is_system_directory(value: &str, source: &Path) -> bool {
    (value.starts_with('/') && !Path::new(value).starts_with(source))
        || starts_with_variable(value, &["prefix", "exec_prefix", "libdir", "home"])
}

/// In either case, and with either kind of bracket.
fn starts_with_variable(value: &str, names: &[&str]) -> bool {
    let value = value.to_lowercase().replace('{', "(").replace('}', ")");
    names.iter().any(|name| value.starts_with(&format!("$({name})")))
}

/// What `make --dry-run` said.
#[derive(Default)]
struct DryRun {
    install: Install,
    installs_to_mark: bool,
    /// The variables that matter, once for each sub-make that knows them.
    variables: Vec<(String, String)>,
    in_database: bool,
}

impl DryRun {
    fn of(build: &Request, flags: &Flags, words: &str) -> Result<Self> {
        let (flag_args, others): (Vec<_>, Vec<_>) =
            build.config.args.iter().partition(|arg| arguments::flag_variable(arg).is_some());
        let marked = flag_args.into_iter().filter_map(|arg| arguments::flag_variable(arg));
        let marked: String = marked.map(|name| format!(" {name}={MARKED_FLAG}")).collect();
        let others: String =
            others.iter().map(|arg| format!(" {}", arguments::word(arg))).collect();
        let line = format!(
            "env -u PREFIX -u LIBDIR LC_ALL=C{marked} make --dry-run --keep-going DESTDIR=\"$DESTDIR\" {words}{others}"
        );
        let (mut run, destdir) =
            (Self::default(), format!("{}/", build.directories.staging.display()));
        build.ask(&line, flags.variables(), |said| run.read(said, &destdir))?;
        Ok(run)
    }

    fn read(&mut self, line: &str, destdir: &str) {
        let says = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        if says(&["# Make data base", "# Finished Make data base"]) {
            self.in_database = says(&["# Make data base"]);
        } else if says(&["make: *** No rule to make target 'install'."]) {
            self.install = Install::NoTarget;
        } else if says(&["make: Nothing to be done for 'install'", "make: 'install' is up to date"])
        {
            self.install = Install::NoCommand;
        } else if self.in_database {
            let (name, value) = line.split_once('=').unwrap_or_default();
            let name = name.trim_end_matches([' ', ':']);
            if FLAG_VARIABLES.contains(&name) || PLACES.iter().any(|(place, _)| *place == name) {
                self.variables.push((name.to_owned(), value.trim().to_owned()));
            }
        } else {
            for path in line.replace(['"', '\''], "").split(destdir).skip(1) {
                self.install = Install::IntoDestdir;
                self.installs_to_mark |= path.trim_start_matches('/').starts_with(MARKED_PLACE);
            }
        }
    }

    fn values(&self, name: &str) -> Vec<&str> {
        let named = self.variables.iter().filter(|(known, _)| known == name);
        named.map(|(_, value)| value.as_str()).collect()
    }
}
