//! Follows a CMake project's files as a build on Linux would, as far as their text shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use debwright_git::LocalClone;

use super::cmake_syntax::{self, Command, constant};
use super::reading::{Branches, Compiler, DOCUMENTS, Reading, Truth, regex};

const HOLDING: &str = "UNIX LINUX PROJECT_IS_TOP_LEVEL";
const NOT_HOLDING: &str =
    "WIN32 MSVC MINGW MSYS CYGWIN APPLE IOS ANDROID EMSCRIPTEN XCODE CMAKE_CROSSCOMPILING";

pub fn read(clone: &LocalClone, dir: &Path) -> Reading {
    let mut settings = BTreeMap::from([("BUILD_SHARED_LIBS".to_owned(), true)]);
    let first = Reader::run(clone, dir, &settings);
    let switches = |pattern: &str, default: Truth| {
        let (pattern, others) =
            (regex(pattern), regex("OVERRIDE|USE_|LINK|MSVC|FORCE|WITH_|GTEST"));
        let found = first.options.iter().filter(|(name, value)| {
            **value == default && pattern.is_match(name) && !others.is_match(name)
        });
        Vec::from_iter(found.map(|(name, _)| (name.clone(), default == Truth::No)))
    };
    settings.extend(switches("(?i)(^|_)SHARED(_LIBS?|_LIBRARY|_LIBRARIES)?$", Truth::No));
    settings.extend(switches(DOCUMENTS, Truth::Yes));
    let mut reader = Reader::run(clone, dir, &settings);
    if reader.shared == Some(Truth::No) {
        settings.extend(switches("(?i)(^|_)STATIC(_LIBS?|_LIBRARY|_LIBRARIES)?$", Truth::Yes));
        reader = Reader::run(clone, dir, &settings);
    }
    // A build has no network, and it is mostly the tests that fetch something.
    if reader.reading.downloads {
        let mut without_tests = settings.clone();
        without_tests.extend(switches("(?i)TEST", Truth::Yes));
        let other = Reader::run(clone, dir, &without_tests);
        if !other.reading.downloads {
            (reader, settings) = (other, without_tests);
        }
    }
    let args =
        settings.iter().map(|(name, on)| format!("-D{name}={}", if *on { "ON" } else { "OFF" }));
    reader.reading.tools.insert("cmake");
    Reading {
        args: args.collect(),
        has_tests: reader.enables_tests && reader.reading.has_tests,
        ..reader.reading
    }
}

struct Reader<'a> {
    clone: &'a LocalClone,
    top: &'a Path,
    seen: BTreeSet<PathBuf>,
    /// Each as a condition.
    variables: BTreeMap<String, Truth>,
    /// The defaults of the project's switches.
    options: BTreeMap<String, Truth>,
    /// `add_test`, and the project's own functions that call it.
    test_commands: BTreeSet<String>,
    /// At the top, which is where ctest starts.
    enables_tests: bool,
    /// Whether the likeliest of the libraries that are declared SHARED is built.
    shared: Option<Truth>,
    reading: Reading,
}

impl<'a> Reader<'a> {
    fn run(clone: &'a LocalClone, top: &'a Path, settings: &BTreeMap<String, bool>) -> Self {
        let mut variables =
            BTreeMap::from_iter(settings.iter().map(|(name, on)| (name.clone(), Truth::from(*on))));
        variables.extend(HOLDING.split(' ').map(|name| (name.to_owned(), Truth::Yes)));
        variables.extend(NOT_HOLDING.split(' ').map(|name| (name.to_owned(), Truth::No)));
        let test_commands = "add_test gtest_discover_tests gtest_add_tests catch_discover_tests";
        let mut reader = Self {
            clone,
            top,
            seen: BTreeSet::new(),
            variables,
            options: BTreeMap::new(),
            test_commands: test_commands.split(' ').map(str::to_owned).collect(),
            enables_tests: false,
            shared: None,
            reading: Reading::default(),
        };
        reader.file(&top.join("CMakeLists.txt"), top, Truth::Yes);
        reader
    }

    /// `dir` is the current source directory.
    fn file(&mut self, path: &Path, dir: &Path, reached: Truth) {
        if !self.seen.insert(path.to_owned()) {
            return;
        }
        let (mut branches, mut function) = (Branches::default(), None);
        for command in cmake_syntax::commands(&self.clone.text(path)) {
            let holds = || cmake_syntax::condition(&command.args, &|args| self.holds(args));
            let live = reached.min(branches.live());
            match (command.name.as_str(), &function) {
                ("if", _) => branches.open(holds()),
                ("elseif", _) => branches.next(holds()),
                ("else", _) => branches.next(Truth::Yes),
                ("endif", _) => branches.close(),
                ("function" | "macro", _) => {
                    function = command.args.first().map(|it| it.to_lowercase());
                }
                ("endfunction" | "endmacro", _) => function = None,
                (name, Some(function)) => {
                    if live == Truth::Yes && self.test_commands.contains(name) {
                        self.test_commands.insert(function.clone());
                    }
                }
                ("return", _) if live == Truth::Yes => return,
                _ => self.command(&command, dir, live),
            }
        }
    }

    fn holds(&self, args: &[String]) -> Truth {
        match args {
            [word] => self.value(word),
            [defined, name] if defined == "DEFINED" => match self.variables.get(name) {
                Some(Truth::Maybe) => Truth::Maybe,
                known => known.is_some().into(),
            },
            // The usual ways to ask whether this is the top project.
            [left, equal, right] if equal == "STREQUAL" => {
                let both = |part| left.contains(part) && right.contains(part);
                if both("SOURCE_DIR") || both("PROJECT_NAME") { Truth::Yes } else { Truth::Maybe }
            }
            _ => Truth::Maybe,
        }
    }

    fn value(&self, word: &str) -> Truth {
        let name = word.strip_prefix("${").and_then(|it| it.strip_suffix('}')).unwrap_or(word);
        constant(word).or(self.variables.get(name).copied()).unwrap_or(Truth::Maybe)
    }

    fn command(&mut self, Command { name, args }: &Command, dir: &Path, live: Truth) {
        let args = Vec::from_iter(args.iter().map(String::as_str));
        if name == "add_library" && args.contains(&"SHARED") {
            self.shared = self.shared.max(Some(live));
        }
        if live != Truth::No {
            self.note_libraries(name, &args);
        }
        match (name.as_str(), &args[..]) {
            _ if live == Truth::No => {}
            ("option", [option, _]) => self.option(option, "OFF", live),
            ("option", [option, _, default, ..]) | (_, [option, default, "CACHE", "BOOL", ..]) => {
                self.option(option, default, live);
            }
            ("set", [variable, value, ..]) => {
                let (old, new) = (self.variables.get(*variable), self.value(value));
                let is_sure = live == Truth::Yes || old == Some(&new);
                self.variables
                    .insert((*variable).to_owned(), if is_sure { new } else { Truth::Maybe });
            }
            ("include", ["CTest"]) => {
                self.option("BUILD_TESTING", "ON", live);
                self.enables_tests |=
                    live.min(self.value("BUILD_TESTING")) == Truth::Yes && dir == self.top;
            }
            ("include", [file, ..]) => self.file(&self.path(file, dir), dir, live),
            ("add_subdirectory", [directory, ..]) => {
                let directory = self.path(directory, dir);
                self.file(&directory.join("CMakeLists.txt"), &directory, live);
            }
            // Such a project uses the compiler if there is one, and would silently do without.
            ("check_language" | "enable_language" | "find_package", [wanted, ..])
                if live == Truth::Maybe
                    || !(name == "enable_language" || args.contains(&"REQUIRED")) =>
            {
                self.reading.optional_compilers.extend(Compiler::for_name(wanted));
            }
            _ if live == Truth::Yes => self.sure_command(name, &args, dir),
            _ => {}
        }
    }

    /// CUDA's targets may reach a link command through variables, so they count wherever they stand.
    fn note_libraries(&mut self, command: &str, args: &[&str]) {
        let is_linking = command.ends_with("link_libraries") || command == "find_library";
        for word in args {
            let library = match *word {
                "CUDA::cuda_driver" | "${CUDA_CUDA_LIBRARY}" => "cuda",
                "CUDA::nvml" => "nvidia-ml",
                "hip::host" | "hip::device" => "amdhip64",
                _ if word.starts_with("CUDA::") || word.starts_with("roc::") => {
                    word.rsplit(':').next().unwrap_or(word)
                }
                _ if word.contains("CUDA_RUNTIME_LIBRARY")
                    && args.iter().any(|value| value.eq_ignore_ascii_case("shared")) =>
                {
                    "cudart"
                }
                _ if is_linking => word.strip_prefix("-l").unwrap_or(word),
                _ => continue,
            };
            self.reading.links.insert(library.to_owned());
        }
    }

    fn sure_command(&mut self, name: &str, args: &[&str], dir: &Path) {
        let (reading, is_required) = (&mut self.reading, args.contains(&"REQUIRED"));
        let is_keyword = |word: &&&str| word.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        match (name, args) {
            ("project", [_, languages @ ..]) | ("enable_language", languages) => {
                reading.compilers.extend(languages.iter().copied().filter_map(Compiler::for_name));
            }
            ("enable_testing", _) => self.enables_tests |= dir == self.top,
            ("fetchcontent_makeavailable" | "fetchcontent_populate" | "cpmaddpackage", _) => {
                reading.downloads = true;
            }
            ("find_package", [package, ..]) if is_required => reading.require(package),
            ("pkg_check_modules", [_, modules @ ..]) if is_required => {
                modules
                    .iter()
                    .filter(|it| !is_keyword(it))
                    .for_each(|it| reading.require_modules(it));
            }
            ("find_library" | "find_program" | "pkg_search_module", [_, names @ ..])
                if is_required =>
            {
                names
                    .iter()
                    .find(|it| !is_keyword(it))
                    .into_iter()
                    .for_each(|it| reading.require(it));
            }
            _ => reading.has_tests |= self.test_commands.contains(name),
        }
    }

    fn option(&mut self, name: &str, default: &str, live: Truth) {
        let default = if live == Truth::Yes { self.value(default) } else { Truth::Maybe };
        let value = *self.variables.entry(name.to_owned()).or_insert(default);
        self.options.insert(name.to_owned(), value);
    }

    fn path(&self, written: &str, dir: &Path) -> PathBuf {
        match written.split_once("}/") {
            Some((variable, rest)) if variable.contains("CURRENT") => dir.join(rest),
            Some((_, rest)) => self.top.join(rest),
            None => dir.join(written.trim_start_matches("./")),
        }
    }
}
