//! The load test: the real loader finds each library by its SONAME, and binds every symbol. It only
//! traces, so no compiler is needed and the libraries are never started.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use debwright_base::text::{counted, join_truncated, shell_quote};
use debwright_payload::abi::exports::readable;
use debwright_payload::tree::name_of;

use super::findings::Findings;
use super::script::{Script, Step, StepId, Transcript, search_path};
use super::unpacked::{Object, Unpacked};

/// Prints the file that the loader takes for `$1`, and succeeds if it is one of the other arguments.
/// Under an emulator, one of the target's libraries stands in for a program.
const RESOLVE: &str = r#"soname=$1; shift
trace() { LD_PRELOAD=$soname LD_TRACE_LOADED_OBJECTS=1 /bin/true; }
[ -z "$FOREIGN_LIBRARY" ] || trace() { QEMU_SET_ENV=LD_PRELOAD=$soname ldd "$FOREIGN_LIBRARY"; }
found=$(trace 2>/dev/null | while read -r line; do
  case $line in "$soname => "*" (0x"*) line=${line#* => }; printf %s "${line% (0x*}";; esac
done)
[ -z "$found" ] || printf '%s resolves to %s\n' "$soname" "$found"
for ours; do [ "$found" -ef "$ours" ] && exit; done; exit 1"#;

pub struct Load<'a> {
    release: &'a Unpacked,
    resolved: Vec<(&'a Object, StepId)>,
    bound: Vec<(&'a Object, PathBuf, StepId)>,
}

impl<'a> Load<'a> {
    /// Adds the test to a script in which the packages' files lie under `top`. Unless that is "/",
    /// the loader is told of the directories that it would search if they were installed. `is_there`
    /// says which packages are, by their number.
    pub fn add(
        script: &mut Script,
        release: &'a Unpacked,
        top: &Path,
        is_there: &dyn Fn(usize) -> bool,
    ) -> Self {
        let search = |more: &[PathBuf]| {
            if top == Path::new("/") {
                String::new()
            } else {
                let directories: Vec<_> =
                    more.iter().chain(&release.linker_directories).cloned().collect();
                format!("export LD_LIBRARY_PATH={}\n", search_path(top, &directories))
            }
        };
        let mut copies: BTreeMap<&str, String> = BTreeMap::new();
        for object in &release.objects {
            if let Some(soname) = &object.elf.soname {
                *copies.entry(soname).or_default() +=
                    &format!(" {}", shell_quote(top.join(&object.path)));
            }
        }
        let resolve = |(soname, object): (&str, &'a Object)| {
            let arguments = format!("set -- {}{}", shell_quote(soname), copies[soname]);
            (object, script.step(&format!("{}{arguments}\n{RESOLVE}", search(&[]))))
        };
        // A series leaves it to the plain names to tell the linker of it.
        let mut packages = release.packages.iter().enumerate();
        let has_linker_entries =
            packages.all(|(index, it)| is_there(index) || !it.deb.is_series_alias);
        let resolved = release
            .libraries()
            .into_iter()
            .filter(|(_, it)| is_there(it.package) && has_linker_entries)
            .map(resolve)
            .collect();
        let bind = |object: &'a Object| {
            let path = top.join(&object.path);
            let step = script.step(&format!(
                "{}ldd -r {}",
                search(&object.own_directories()),
                shell_quote(&path)
            ));
            (object, path, step)
        };
        let bound = release.objects.iter().filter(|it| is_there(it.package)).map(bind).collect();
        Self { release, resolved, bound }
    }

    pub fn findings(&self, transcript: &Transcript, manner: &str) -> Findings {
        if self.bound.is_empty() {
            return Findings::skipped("the packages hold no library or dynamic program");
        }
        let mut found = Findings::default();
        found
            .facts
            .push(format!("{manner}, the loader binds {}", counted(self.bound.len(), "file")));
        let external = self.release.external.sonames().join(", ");
        found.facts.extend((!external.is_empty()).then(|| format!("clients provide {external}")));
        for (object, id) in &self.resolved {
            let (soname, path) = (object.name(), object.path.display());
            let Some(step) = transcript.get(*id).filter(|step| step.failure.is_some()) else {
                found.facts.push(format!("{soname} resolves to our /{path}"));
                continue;
            };
            let picked = step.lines.iter().find_map(|line| line.split_once(" resolves to "));
            found.fault(format!("finding {soname}"), match picked {
                Some((_, other)) => format!(
                    "for {soname} the loader picks {other}, not our /{path}; declare Conflicts with the package that has it, or install to a directory that is searched earlier"
                ),
                None if step.lines.is_empty() => format!(
                    "the loader does not find {soname}: /{path} is outside the linker's paths; install it into LIBDIR, or ship a file in /etc/ld.so.conf.d that names its directory"
                ),
                None => format!("the search for {soname} {}", step.failure_with_tail().unwrap_or_default()),
            });
        }
        for (object, path, id) in &self.bound {
            match transcript.get(*id) {
                // Worded without a version, so the words are the key.
                Some(step) => self
                    .unbound(object, path, step)
                    .into_iter()
                    .for_each(|why| found.fault(why.clone(), why)),
                None => found.stop(format!("the test ended before {}", object.name())),
            }
        }
        found
    }

    fn unbound(&self, object: &Object, path: &Path, step: &Step) -> Option<String> {
        let lines = || step.lines.iter().map(|line| line.trim());
        // A plugin may count on the program that opens it, for symbols and for our own libraries.
        let stands_alone = object.is_public || object.is_program();
        let is_ours = |name: &str| self.release.objects.iter().any(|other| other.name() == name);
        let external = &self.release.external;
        let (left_to_client, missing): (Vec<String>, Vec<String>) = lines()
            .filter_map(|line| line.strip_suffix(" => not found"))
            .filter(|name| stands_alone || !is_ours(name))
            .map(String::from)
            .partition(|name| external.contains(name));
        let undefined_in = |is_wanted: &dyn Fn(&Path) -> bool| -> Vec<(&str, String)> {
            lines()
                .filter_map(|line| line.strip_prefix("undefined symbol: ")?.strip_suffix(')'))
                .filter_map(|line| line.rsplit_once("\t("))
                .filter(|(_, file)| is_wanted(Path::new(file)))
                .map(|(symbol, file)| (file, symbol.split(',').next().unwrap_or(symbol)))
                .filter(|(_, symbol)| {
                    !left_to_client.iter().any(|soname| external.may_define(soname, symbol))
                })
                .map(|(file, symbol)| (name_of(Path::new(file)), readable(symbol)))
                .collect()
        };
        let undefined: Vec<String> =
            undefined_in(&|file| file == path).into_iter().map(|(_, symbol)| symbol).collect();
        let in_dependencies = undefined_in(&|file| {
            file != path && self.release.needed_libraries.contains(name_of(file))
        });
        let name = object.name();
        if !missing.is_empty() {
            let missing = join_truncated(&missing, ", ");
            Some(format!(
                "{name} needs {missing}, which the loader does not find; ship it in the linker's paths, depend on a package that does, or add it to package.external"
            ))
        } else if let Some(line) = lines().find(|line| line.contains("' not found (required by ")) {
            Some(format!(
                "{name} needs a newer library than is installed ({line}); build against the one that is"
            ))
        } else if stands_alone && !undefined.is_empty() {
            let (number, list) =
                (counted(undefined.len(), "undefined symbol"), join_truncated(&undefined, ", "));
            Some(format!(
                "{name} has {number}: {list}; add the source file or link the library that defines each"
            ))
        } else if stands_alone && !in_dependencies.is_empty() {
            let symbols: Vec<_> = in_dependencies
                .iter()
                .map(|(file, symbol)| format!("{symbol} in {file}"))
                .collect();
            Some(format!(
                "{name} loads libraries with undefined symbols: {}; build them against the current release of what they link",
                join_truncated(&symbols, ", ")
            ))
        } else {
            Some(format!("the loader refuses {name}: ldd {}", step.failure_with_tail()?))
        }
    }
}
