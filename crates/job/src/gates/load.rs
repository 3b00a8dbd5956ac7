//! The `load` gate: checks that the real dynamic loader finds each library by its SONAME and binds
//! every symbol. The loader only traces, so no compiler is needed and no packaged code runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use debwright_base::error::Diagnostic;
use debwright_base::text::{counted, join_truncated, shell_quote};
use debwright_payload::abi::exports::demangle;
use debwright_payload::tree::name_of;

use super::findings::Findings;
use super::script::{Script, Step, StepId, Transcript, search_path};
use super::unpacked::{Object, PackageFilter, Unpacked};

/// Prints the file that the loader picks for the SONAME `$1`, and succeeds if that file is among
/// the other arguments. Under an emulator, a library of the target is traced in place of a program.
const RESOLVE: &str = r#"soname=$1; shift
trace() { LD_PRELOAD=$soname LD_TRACE_LOADED_OBJECTS=1 /bin/true; }
[ -z "$FOREIGN_LIBRARY" ] || trace() { QEMU_SET_ENV=LD_PRELOAD=$soname ldd "$FOREIGN_LIBRARY"; }
found=$(trace 2>/dev/null | while read -r line; do
  case $line in "$soname => "*" (0x"*) line=${line#* => }; printf %s "${line% (0x*}";; esac
done)
[ -z "$found" ] || printf '%s resolves to %s\n' "$soname" "$found"
for packaged; do [ "$found" -ef "$packaged" ] && exit; done; exit 1"#;

/// The steps that this gate has added to a script.
pub(crate) struct LoadTest<'a> {
    release: &'a Unpacked,
    /// The step that looks up each public library by its SONAME.
    lookups: Vec<(&'a Object, StepId)>,
    /// The step that binds each object's symbols, with the path that it passes to `ldd`.
    bindings: Vec<(&'a Object, PathBuf, StepId)>,
}

impl<'a> LoadTest<'a> {
    /// Adds the test of the selected packages to a script that sees their files under `top`.
    ///
    /// Unless `top` is `/`, the steps point the loader to the directories that it would search if
    /// the packages were installed.
    pub(crate) fn add(
        script: &mut Script,
        release: &'a Unpacked,
        top: &Path,
        is_selected: PackageFilter,
    ) -> Self {
        let export_search_path = |runpath: &[PathBuf]| {
            if top == Path::new("/") {
                String::new()
            } else {
                let directories = [runpath, &release.linker_directories].concat();
                format!("export LD_LIBRARY_PATH={}\n", search_path(top, &directories))
            }
        };
        let mut quoted_paths: BTreeMap<&str, String> = BTreeMap::new();
        for object in &release.objects {
            if let Some(soname) = &object.elf.soname {
                *quoted_paths.entry(soname).or_default() +=
                    &format!(" {}", shell_quote(top.join(&object.path)));
            }
        }

        // In a series, the packages with the plain names register the directory with the linker.
        let has_linker_entries = release
            .packages
            .iter()
            .enumerate()
            .all(|(index, package)| is_selected(index) || !package.file.is_series_alias);
        let mut lookups = Vec::new();
        for (soname, library) in release.libraries() {
            if is_selected(library.package) && has_linker_entries {
                let export = export_search_path(&[]);
                let arguments = shell_quote(soname) + &quoted_paths[soname];
                let step = script.add_step(&format!("{export}set -- {arguments}\n{RESOLVE}"));
                lookups.push((library, step));
            }
        }

        let mut bindings = Vec::new();
        for object in release.objects.iter().filter(|object| is_selected(object.package)) {
            let path = top.join(&object.path);
            let export = export_search_path(&object.absolute_runpath());
            let step = script.add_step(&format!("{export}ldd -r {}", shell_quote(&path)));
            bindings.push((object, path, step));
        }
        Self { release, lookups, bindings }
    }

    /// Reads the results of the steps. `conditions` describes how the packages were made available,
    /// as in "with the packages installed".
    pub(crate) fn findings(&self, transcript: &Transcript, conditions: &str) -> Findings {
        if self.bindings.is_empty() {
            return Findings::skipped("the packages contain no library or dynamic program");
        }
        let mut findings = Findings::default();
        let files = counted(self.bindings.len(), "file");
        findings.facts.push(format!("{conditions}, the loader binds {files}"));
        let external = self.release.external.sonames().join(", ");
        if !external.is_empty() {
            findings.facts.push(format!("clients provide {external}"));
        }

        for (library, id) in &self.lookups {
            let soname = library.name();
            match transcript.get(*id) {
                Some(step) if step.failure.is_some() => {
                    findings
                        .fail_if_new(format!("finding {soname}"), lookup_problem(library, step));
                }
                _ => {
                    let path = library.path.display();
                    findings.facts.push(format!("{soname} resolves to the packaged /{path}"));
                }
            }
        }

        for (object, path, id) in &self.bindings {
            let Some(step) = transcript.get(*id) else {
                findings.fail(format!("the test ended before it reached {}", object.name()));
                continue;
            };
            if let Some(problem) = self.binding_problem(object, path, step) {
                // The message does not mention the release's version, so it can serve as the key.
                findings.fail_if_new(problem.message.clone(), problem);
            }
        }
        findings
    }

    /// Whether a packaged library is in memory by the time that the loader needs it for `user`,
    /// which is a plugin or a private library.
    fn is_loaded_before(&self, soname: &str, user: &Object) -> bool {
        let objects = &self.release.objects;
        let links =
            |object: &Object, name: &str| object.elf.needed.iter().any(|other| other == name);
        let is_packaged = objects.iter().any(|object| object.name() == soname);
        // A private library is loaded with the run path of its user, which is tested by itself.
        if objects.iter().any(|object| links(object, user.name())) {
            return is_packaged;
        }
        let mut loaded: Vec<_> =
            objects.iter().filter(|object| object.is_public || object.is_program()).collect();
        let mut rest: Vec<_> = objects.iter().filter(|object| !object.is_standalone()).collect();
        while let Some(host) = loaded.pop() {
            if host.name() == soname {
                return true;
            }
            loaded.extend(rest.extract_if(.., |object| links(host, object.name())));
        }
        false
    }

    /// Finds the most basic problem in the output of `ldd -r` for an object.
    fn binding_problem(&self, object: &Object, path: &Path, step: &Step) -> Option<Diagnostic> {
        let name = object.name();
        let external = &self.release.external;
        let lines = || step.lines.iter().map(|line| line.trim());
        // A plugin may rely on the program that opens it, for symbols and for the libraries that
        // the program has loaded.
        let is_standalone = object.is_standalone();
        let is_already_loaded = |soname: &str| self.is_loaded_before(soname, object);

        let (provided_by_client, missing): (Vec<String>, Vec<String>) = lines()
            .filter_map(|line| line.strip_suffix(" => not found"))
            .filter(|soname| is_standalone || !is_already_loaded(soname))
            .map(String::from)
            .partition(|soname| external.contains(soname));
        if !missing.is_empty() {
            let is_missing = |other: &Object| missing.iter().any(|soname| soname == other.name());
            let is_packaged = self.release.objects.iter().any(is_missing);
            let missing = join_truncated(&missing, ", ");
            let message = format!("{name} needs {missing}, which the loader does not find");
            let hint = if is_packaged {
                "link with a run path that leads to the library, such as -Wl,-rpath,'$ORIGIN'"
            } else {
                "ship the missing library in the linker's paths, depend on a package that does, \
                 or add it to package.external"
            };
            return Some(Diagnostic::new(message).hint(hint));
        }
        if let Some(line) = lines().find(|line| line.contains("' not found (required by ")) {
            let message = format!("{name} needs a newer library than is installed ({line})");
            return Some(Diagnostic::new(message).hint("build against the installed version"));
        }

        let mut undefined = Vec::new();
        let mut undefined_in_dependencies = Vec::new();
        for (symbol, file) in lines().filter_map(parse_undefined_symbol) {
            if provided_by_client.iter().any(|soname| external.may_define(soname, symbol)) {
                continue;
            }
            let file_name = name_of(file);
            if file == path {
                undefined.push(demangle(symbol));
            } else if self.release.dependency_libraries.contains(file_name) {
                undefined_in_dependencies.push(format!("{} in {file_name}", demangle(symbol)));
            }
        }
        if is_standalone && !undefined.is_empty() {
            let count = counted(undefined.len(), "undefined symbol");
            let message = format!("{name} has {count}: {}", join_truncated(&undefined, ", "));
            let hint = "add the source file, or link the library, that defines each symbol";
            return Some(Diagnostic::new(message).hint(hint));
        }
        if is_standalone && !undefined_in_dependencies.is_empty() {
            let symbols = join_truncated(&undefined_in_dependencies, ", ");
            let message = format!("{name} loads libraries with undefined symbols: {symbols}");
            let hint = "rebuild those libraries against the current release of what they link";
            return Some(Diagnostic::new(message).hint(hint));
        }

        let failure = step.failure_with_tail()?;
        Some(Diagnostic::new(format!("the loader rejects {name}: ldd {failure}")))
    }
}

/// Explains why a SONAME did not resolve to the packaged library.
fn lookup_problem(library: &Object, step: &Step) -> Diagnostic {
    let soname = library.name();
    let path = library.path.display();
    if let Some((_, picked)) = step.lines.iter().find_map(|line| line.split_once(" resolves to ")) {
        Diagnostic::new(format!("for {soname} the loader picks {picked}, not the packaged /{path}"))
            .hint(format!(
                "declare Conflicts with the package that has {picked}, or install the library \
                 into a directory that is searched earlier"
            ))
    } else if step.lines.is_empty() {
        Diagnostic::new(format!(
            "the loader does not find {soname}: /{path} is outside the linker's paths"
        ))
        .hint(
            "install the library into LIBDIR, or ship a file in /etc/ld.so.conf.d that names its \
             directory",
        )
    } else {
        let failure = step.failure_with_tail().unwrap_or_default();
        Diagnostic::new(format!("the search for {soname} {failure}"))
    }
}

/// Parses a line such as `undefined symbol: fly, version V1\t(./libkite.so.1)` into the symbol and
/// the file that uses it.
fn parse_undefined_symbol(line: &str) -> Option<(&str, &Path)> {
    let (symbol, file) =
        line.strip_prefix("undefined symbol: ")?.strip_suffix(')')?.rsplit_once("\t(")?;
    Some((symbol.split(',').next().unwrap_or(symbol), Path::new(file)))
}
