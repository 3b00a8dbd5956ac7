//! Runs the build environment's compiler on a release's headers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use debwright_base::process::{self, SYSTEM_PATH, Supervised, TimedOut};
use debwright_base::text;
use debwright_payload::abi::Language;
use debwright_sandbox::{Sandbox, cross_shell};
use regex::Regex;

use super::flags::Flags;
use crate::gates::external::toolkit_environment;
use crate::gates::request::Request;
use crate::gates::unpacked::Unpacked;

/// The file name under which the compiler reports errors in the lines that follow the headers.
const PROBE_FILE: &str = "debwright-probe";

/// A compiler may report only some of the bad lines, so it gets this many attempts.
const MAX_ATTEMPTS: usize = 50;

/// What a compiler has produced, or its first error.
pub(super) type Compiled<T> = Result<T, String>;

/// The compiler, set up for the headers of one release.
pub(super) struct Compiler<'a> {
    shell: Shell<'a>,
    release: &'a Unpacked,
    pub flags: Flags,
    /// The number of files that have been written to the scratch directory.
    file_count: AtomicUsize,
}

/// Runs shell lines in the build environment, from the scratch directory.
pub(super) struct Shell<'a> {
    request: &'a Request<'a>,
    sandbox: Sandbox,
    preamble: String,
}

impl<'a> Shell<'a> {
    fn new(request: &'a Request<'a>) -> Result<Self> {
        let settings = request.sandbox;
        let mut preamble = settings.target.foreign().map(cross_shell).unwrap_or_default();
        preamble += &toolkit_environment(settings);
        for (name, value) in &settings.compiler_variables {
            preamble += &format!("export {name}={}\n", text::shell_quote(value));
        }
        let sandbox = Sandbox::for_compiling(settings, request.scratch, request.stop)?;
        Ok(Self { request, sandbox, preamble })
    }

    /// Returns the standard output, or else the standard error of a command that has failed.
    pub(super) fn run(&self, lines: &str, arguments: &[String]) -> Result<Compiled<String>> {
        let script = format!("{}{lines}", self.preamble);
        let mut argv = vec!["/bin/sh", "-fc", &script, "sh"];
        argv.extend(arguments.iter().map(String::as_str));
        let path = self.request.sandbox.toolchain_path.as_deref().unwrap_or(SYSTEM_PATH);
        let environment = [("PATH", path), ("LC_ALL", "C"), ("CCACHE_DISABLE", "1")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()));

        let command = self.sandbox.command(&argv, self.sandbox.work(), &environment)?;
        let command = Supervised::new(command, self.request.stop);
        let output = match command.timeout(self.request.settings.timeout.0).capture() {
            Err(error) if error.is::<TimedOut>() => {
                return Ok(Err(format!("the compiler {error} (verify.timeout)")));
            }
            result => result?,
        };
        Ok(if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else if output.stderr.is_empty() {
            Err(format!("the compiler {}", process::describe(output.status)))
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into_owned())
        })
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn new(request: &'a Request<'a>, release: &'a Unpacked) -> Result<Self> {
        let shell = Shell::new(request)?;
        let flags = Flags::of(release, &shell)?;
        Ok(Self { shell, release, flags, file_count: AtomicUsize::new(0) })
    }

    /// Returns the shell lines that set up the compiler's environment.
    pub(super) fn environment(&self) -> &str {
        &self.shell.preamble
    }

    /// Returns the preprocessed text of the headers, with the definitions of all macros.
    pub(super) fn preprocess(
        &self,
        language: Language,
        headers: &[&str],
    ) -> Result<Compiled<String>> {
        let result = self.run(language, headers, &["-E", "-dD", "/dev/null"])?;
        Ok(result.map_err(|output| self.first_error(&output)))
    }

    /// Checks that a header compiles alone.
    pub(super) fn check(&self, language: Language, header: &str) -> Result<Compiled<()>> {
        let result = self.run(language, &[header], &["-fsyntax-only", "/dev/null"])?;
        Ok(result.map(drop).map_err(|output| self.first_error(&output)))
    }

    /// Returns the qualified name of every C++ declaration, one on each line. Only Clang can do this.
    pub(super) fn list_declarations(
        &self,
        language: Language,
        headers: &[&str],
    ) -> Result<Compiled<String>> {
        let options = ["-fsyntax-only", "-Xclang", "-ast-list", "/dev/null"];
        let result = self.run(language, headers, &options)?;
        Ok(result.map_err(|output| self.first_error(&output)))
    }

    /// Compiles the headers, followed by those of `lines` that compile, into a shared object.
    /// Returns the object's path.
    pub(super) fn link(
        &self,
        language: Language,
        headers: &[&str],
        mut lines: Vec<String>,
        options: &[&str],
    ) -> Result<Compiled<PathBuf>> {
        let number = self.file_count.fetch_add(1, Ordering::Relaxed);
        let source = format!("headers-{}-{number}", self.release.tree.display());
        let object = format!("{source}.so");
        let scratch = self.shell.request.scratch;
        // The object is only read, so it does not matter whether it could be loaded.
        let link = ["-fPIC", "-shared", "-nodefaultlibs", "-Wl,--noinhibit-exec"];
        let options = [options, &link, &["-o", &object, &source]].concat();

        let mut output = String::new();
        for _ in 0..MAX_ATTEMPTS {
            let text = format!("#line 1 \"{PROBE_FILE}\"\n{}\n", lines.join("\n"));
            std::fs::write(scratch.join(&source), text)
                .with_context(|| format!("cannot write to {}", scratch.display()))?;
            output = match self.run(language, headers, &options)? {
                Ok(_) => return Ok(Ok(scratch.join(object))),
                Err(output) => output,
            };
            let mut has_removed_line = false;
            for index in bad_lines(&output) {
                if let Some(line) = lines.get_mut(index).filter(|line| !line.is_empty()) {
                    line.clear();
                    has_removed_line = true;
                }
            }
            if !has_removed_line {
                break;
            }
        }
        Ok(Err(self.first_error(&output)))
    }

    fn run(
        &self,
        language: Language,
        headers: &[&str],
        options: &[&str],
    ) -> Result<Compiled<String>> {
        let command = match language {
            Language::C => "${CC:-cc} -x c",
            Language::Cpp => "${CXX:-c++} -x c++",
            Language::Cpp20 => "${CXX:-c++} -x c++ -std=gnu++2a",
        };
        let mut arguments = self.flags.arguments(self.release);
        for header in headers {
            let path = self.release.tree.join(header);
            arguments.extend(["-include".to_owned(), path.display().to_string()]);
        }
        arguments.extend(options.iter().copied().map(String::from));
        self.shell.run(&format!("exec {command} -w \"$@\" $CPPFLAGS"), &arguments)
    }

    /// Returns the path in the packages of a file that the compiler has named, if the file is in
    /// the release's tree.
    pub(super) fn packaged_path(&self, path: &str) -> Option<String> {
        let in_scratch = Path::new(path).strip_prefix(self.shell.sandbox.work());
        let on_disk = self.shell.request.scratch.join(in_scratch.unwrap_or(Path::new(path)));
        if !on_disk.starts_with(self.shell.request.scratch) {
            return None;
        }
        let top = self.release.on_disk(Path::new("")).canonicalize().ok()?;
        let packaged = on_disk.canonicalize().ok()?.strip_prefix(top).ok()?.to_owned();
        self.release.owner_of(&packaged)?;
        packaged.into_os_string().into_string().ok()
    }

    /// Returns the line of the compiler's output that best explains a failure, with the headers at
    /// their installed paths.
    fn first_error(&self, output: &str) -> String {
        let line = output.lines().find(|line| line.contains("error")).or(output.lines().next());
        let tree = format!("{}/", self.release.tree.display());
        let line = line.unwrap_or_default().trim_start_matches("./");
        let line = line.strip_prefix(&tree).map_or(line.to_owned(), |path| format!("/{path}"));
        text::line(&line, 300)
    }
}

/// Returns the indexes of the lines after the headers that the compiler has complained about.
fn bad_lines(output: &str) -> BTreeSet<usize> {
    static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?m)^{PROBE_FILE}:([0-9]+):")).expect("a valid pattern")
    });
    let numbers = LOCATION.captures_iter(output).filter_map(|found| found[1].parse().ok());
    numbers.filter_map(|number: usize| number.checked_sub(1)).collect()
}
