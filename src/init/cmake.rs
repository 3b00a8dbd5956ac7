//! Reads a CMake project by simulating a configure run on Linux, as far as the text allows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_git::LocalClone;
use debwright_payload::tree::{name_of, normalise};

use super::cmake_syntax::{self, Command, constant};
use super::facts::{Branches, BuildFacts, Compiler, DOCUMENTATION_OPTION, Truth, regex};
use super::{limits, names};

/// The variables that are true in a native build on Linux.
const TRUE_VARIABLES: &str = "UNIX LINUX PROJECT_IS_TOP_LEVEL";
/// The variables that are false in a native build on Linux.
const FALSE_VARIABLES: &str =
    "WIN32 MSVC MINGW MSYS CYGWIN APPLE IOS ANDROID EMSCRIPTEN XCODE CMAKE_CROSSCOMPILING";

/// Reads the project, and chooses the options that give a shared library without documentation or
/// downloads. The files are read again after each choice, to see its effect.
pub fn read(clone: &LocalClone, dir: &Path) -> Result<BuildFacts> {
    let mut settings = BTreeMap::from([("BUILD_SHARED_LIBS".to_owned(), true)]);
    let defaults = Reader::run(clone, dir, &settings)?.options;
    // These options match the patterns below, but control something else, such as a dependency.
    let unrelated = regex("OVERRIDE|USE_|LINK|MSVC|FORCE|WITH_|GTEST");
    // Returns the settings that invert each option that matches the pattern and has this default.
    let invert_options = |pattern: &str, default: Truth| -> Vec<(String, bool)> {
        let pattern = regex(pattern);
        defaults
            .iter()
            .filter(|(name, value)| {
                **value == default && pattern.is_match(name) && !unrelated.is_match(name)
            })
            .map(|(name, _)| (name.clone(), default == Truth::No))
            .collect()
    };

    settings.extend(invert_options("(?i)(^|_)SHARED(_LIBS?|_LIBRARY|_LIBRARIES)?$", Truth::No));
    settings.extend(invert_options(DOCUMENTATION_OPTION, Truth::Yes));
    let mut reader = Reader::run(clone, dir, &settings)?;
    if reader.shared == Some(Truth::No) {
        settings
            .extend(invert_options("(?i)(^|_)STATIC(_LIBS?|_LIBRARY|_LIBRARIES)?$", Truth::Yes));
        reader = Reader::run(clone, dir, &settings)?;
    }

    // A build has no network. Downloads are usually for the tests, so try turning the tests off.
    if reader.facts.downloads {
        let mut without_tests = settings.clone();
        without_tests.extend(invert_options("(?i)TEST", Truth::Yes));
        let other = Reader::run(clone, dir, &without_tests)?;
        if !other.facts.downloads {
            reader = other;
            settings = without_tests;
        }
    }

    let args =
        settings.iter().map(|(name, on)| format!("-D{name}={}", if *on { "ON" } else { "OFF" }));
    reader.facts.tools.insert("cmake");
    Ok(BuildFacts {
        args: args.collect(),
        has_tests: reader.enables_tests && reader.facts.has_tests,
        ..reader.facts
    })
}

/// The state of one pass over the project's files.
struct Reader<'a> {
    clone: &'a LocalClone,
    top: &'a Path,
    seen: BTreeSet<PathBuf>,
    /// The project's `.cmake` files, by their names without the extension.
    modules: BTreeMap<&'a str, &'a Path>,
    /// The value of each known variable when it is used as a condition.
    variables: BTreeMap<String, Truth>,
    /// The values of the project's options.
    options: BTreeMap<String, Truth>,
    /// `add_test`, and the project's own functions that call it.
    test_commands: BTreeSet<String>,
    /// `option`, and the project's own functions that call it.
    option_commands: BTreeSet<String>,
    /// Whether testing is enabled in the top directory, which is where ctest starts.
    enables_tests: bool,
    /// Whether any library that is declared SHARED is built. `None` if there is no such library.
    shared: Option<Truth>,
    /// The requirement that each variable of an optional search stands for.
    searches: BTreeMap<String, String>,
    /// How many includes and subdirectories have led to the current file.
    depth: usize,
    facts: BuildFacts,
}

impl<'a> Reader<'a> {
    /// Reads the project as if `settings` were passed with `-D`.
    fn run(
        clone: &'a LocalClone,
        top: &'a Path,
        settings: &BTreeMap<String, bool>,
    ) -> Result<Self> {
        let mut variables: BTreeMap<_, _> =
            settings.iter().map(|(name, on)| (name.clone(), Truth::from(*on))).collect();
        variables.extend(TRUE_VARIABLES.split(' ').map(|name| (name.to_owned(), Truth::Yes)));
        variables.extend(FALSE_VARIABLES.split(' ').map(|name| (name.to_owned(), Truth::No)));
        let test_commands = "add_test gtest_discover_tests gtest_add_tests catch_discover_tests";
        let mut reader = Self {
            clone,
            top,
            seen: BTreeSet::new(),
            modules: (clone.files.iter())
                .filter(|file| names::is_own(file))
                .filter_map(|file| Some((name_of(file).strip_suffix(".cmake")?, &**file)))
                .collect(),
            variables,
            options: BTreeMap::new(),
            test_commands: test_commands.split(' ').map(str::to_owned).collect(),
            option_commands: BTreeSet::from(["option".to_owned()]),
            enables_tests: false,
            shared: None,
            searches: BTreeMap::new(),
            depth: 0,
            facts: BuildFacts::default(),
        };
        reader.read_file(&top.join("CMakeLists.txt"), top, Truth::Yes)?;
        Ok(reader)
    }

    /// Reads a file, unless it has been read before.
    ///
    /// `dir` is the current source directory, and `reached` is whether CMake gets to this file.
    fn read_file(&mut self, path: &Path, dir: &Path, reached: Truth) -> Result<()> {
        // A path such as `a/../a/CMakeLists.txt` must not count as another file.
        let path = &normalise(path);
        if !self.seen.insert(path.clone()) {
            return Ok(());
        }
        self.depth += 1;
        limits::check_depth(path, self.depth, "includes")?;
        let mut branches = Branches::default();
        // The branches as they are taken if no search finds anything, and the requirements that the
        // condition of each open `if` tests.
        let mut if_missing = Branches::default();
        let mut tested: Vec<Vec<String>> = Vec::new();
        // The function or macro whose definition is being read.
        let mut function = None;
        for command in cmake_syntax::commands(self.clone, path)? {
            let args = &command.args;
            let condition = || cmake_syntax::condition(args, &|args| self.evaluate(args));
            let without_finds =
                || cmake_syntax::condition(args, &|args| self.evaluate_missing(args));
            let searched = || args.iter().filter_map(|word| self.searches.get(word)).cloned();
            let live = reached.min(branches.live());
            match (command.name.as_str(), &function) {
                ("if", _) => {
                    branches.open(condition(), path)?;
                    if_missing.open(without_finds(), path)?;
                    tested.push(searched().collect());
                }
                ("elseif", _) => {
                    branches.next(condition());
                    if_missing.next(without_finds());
                }
                ("else", _) => {
                    branches.next(Truth::Yes);
                    if_missing.next(Truth::Yes);
                }
                ("endif", _) => {
                    branches.close();
                    if_missing.close();
                    tested.pop();
                }
                ("function" | "macro", _) => {
                    function = args.first().map(|name| name.to_lowercase());
                }
                ("endfunction" | "endmacro", _) => function = None,
                (name, Some(function)) => {
                    if live == Truth::Yes && self.test_commands.contains(name) {
                        self.test_commands.insert(function.clone());
                    }
                    if live == Truth::Yes && self.option_commands.contains(name) {
                        self.option_commands.insert(function.clone());
                    }
                }
                ("return", _) if live == Truth::Yes => break,
                // The project makes a search mandatory by failing if it finds nothing.
                ("message", _) if reached.min(if_missing.live()) == Truth::Yes => {
                    if args.first().is_some_and(|mode| mode.ends_with("_ERROR")) {
                        for name in tested.iter_mut().flat_map(std::mem::take) {
                            self.facts.require(&name);
                        }
                    }
                }
                _ => self.read_command(&command, dir, live)?,
            }
        }
        self.depth -= 1;
        Ok(())
    }

    /// Does the same as [`Self::evaluate`], for a system on which no search finds anything.
    fn evaluate_missing(&self, args: &[String]) -> Truth {
        match args {
            [word] if self.searches.contains_key(word) => Truth::No,
            _ => self.evaluate(args),
        }
    }

    /// For a `find_package` that uses one of the project's own modules, returns the pkg-config
    /// module or the library that the module looks for. The package's name may mean nothing
    /// elsewhere.
    fn library_of_find_module(&self, command: &str, args: &[&str]) -> Result<Option<String>> {
        let ("find_package", [package, ..]) = (command, args) else { return Ok(None) };
        let Some(module) = self.modules.get(&*format!("Find{package}")) else { return Ok(None) };
        let commands = cmake_syntax::commands(self.clone, module)?;
        let searched_by = |wanted: &str| {
            let searches = commands.iter().filter(|command| command.name == wanted);
            let mut names = searches.flat_map(|command| command.args.iter().skip(1));
            names.find(|name| !is_keyword(name)).filter(|name| !name.contains('$')).cloned()
        };
        Ok(searched_by("pkg_check_modules").or_else(|| searched_by("find_library")))
    }

    /// Records the variable in which a search leaves its result.
    /// `library` is the result of [`Self::library_of_find_module`].
    fn note_search(&mut self, command: &str, args: &[&str], library: Option<&str>) {
        let (variable, requirement) = match (command, args) {
            ("find_library" | "find_program", [variable, names @ ..]) => {
                ((*variable).to_owned(), first_name(names))
            }
            ("pkg_check_modules" | "pkg_search_module", [prefix, names @ ..]) => {
                let module = first_name(names).and_then(|name| name.split(['<', '>', '=']).next());
                (format!("{prefix}_FOUND"), module)
            }
            ("find_package", [package, ..]) => {
                (format!("{package}_FOUND"), library.or(Some(package)))
            }
            // A header's name does not tell its package, but it is missing too.
            ("check_include_file" | "check_include_files", [_, variable, ..]) => {
                ((*variable).to_owned(), Some(""))
            }
            ("include", [module]) if module.starts_with("Find") => {
                let package = module.trim_start_matches("Find");
                (format!("{package}_FOUND"), Some(package))
            }
            _ => return,
        };
        if let Some(requirement) = requirement {
            self.searches.insert(variable.to_uppercase(), requirement.to_owned());
            self.searches.insert(variable, requirement.to_owned());
        }
    }

    /// Evaluates a condition that contains no AND, OR, NOT or parentheses.
    fn evaluate(&self, args: &[String]) -> Truth {
        match args {
            [word] => self.value(word),
            [defined, name] if defined == "DEFINED" => match self.variables.get(name) {
                Some(Truth::Maybe) => Truth::Maybe,
                known => known.is_some().into(),
            },
            [name, operator, system]
                if name.contains("CMAKE_SYSTEM_NAME")
                    && ["STREQUAL", "MATCHES"].contains(&&**operator) =>
            {
                system.contains("Linux").into()
            }
            // These are the usual ways to test whether this is the top-level project.
            [left, equal, right] if equal == "STREQUAL" => {
                let both = |part| left.contains(part) && right.contains(part);
                if both("SOURCE_DIR") || both("PROJECT_NAME") { Truth::Yes } else { Truth::Maybe }
            }
            _ => Truth::Maybe,
        }
    }

    /// Evaluates a constant, a variable name or a `${reference}` as a condition.
    fn value(&self, word: &str) -> Truth {
        let name = word.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or(word);
        constant(word).or(self.variables.get(name).copied()).unwrap_or(Truth::Maybe)
    }

    /// Handles a command other than control flow. `live` is whether CMake executes it.
    fn read_command(
        &mut self,
        Command { name, args }: &Command,
        dir: &Path,
        live: Truth,
    ) -> Result<()> {
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        if name == "add_library" && args.contains(&"SHARED") {
            self.shared = self.shared.max(Some(live));
        }
        if live == Truth::No {
            return Ok(());
        }
        let library = self.library_of_find_module(name, &args)?;
        self.note_search(name, &args, library.as_deref());
        self.note_libraries(name, &args);

        match (name.as_str(), &args[..]) {
            ("option", [option, _]) => self.declare_option(option, "OFF", live),
            (_, [option, _, default, ..]) if self.option_commands.contains(name) => {
                self.declare_option(option, default, live);
            }
            (_, [option, default, "CACHE", "BOOL", ..]) => {
                self.declare_option(option, default, live);
            }
            ("set", [variable, value, ..]) => {
                let new = self.value(value);
                let is_certain = live == Truth::Yes || self.variables.get(*variable) == Some(&new);
                let value = if is_certain { new } else { Truth::Maybe };
                self.variables.insert((*variable).to_owned(), value);
            }
            ("include", ["CTest"]) => {
                self.declare_option("BUILD_TESTING", "ON", live);
                self.enables_tests |=
                    live.min(self.value("BUILD_TESTING")) == Truth::Yes && dir == self.top;
            }
            ("include", ["CPack"]) => self.facts.uses_cpack = true,
            ("include", [file, ..]) => {
                self.read_file(&self.resolve_include(file, dir), dir, live)?;
            }
            ("add_subdirectory", [directory, ..]) => {
                let directory = self.resolve_path(directory, dir);
                self.read_file(&directory.join("CMakeLists.txt"), &directory, live)?;
            }
            // The project uses this compiler if it is available, and silently builds without it
            // otherwise.
            ("check_language" | "enable_language" | "find_package", [wanted, ..])
                if live == Truth::Maybe
                    || !(name == "enable_language" || args.contains(&"REQUIRED")) =>
            {
                self.facts.optional_compilers.extend(Compiler::for_name(wanted));
            }
            ("find_package", _)
                if args.contains(&"REQUIRED")
                    && live == Truth::Yes
                    && let Some(library) = &library =>
            {
                self.facts.require_modules(library);
            }
            _ if live == Truth::Yes => self.read_certain_command(name, &args, dir),
            _ => {}
        }
        Ok(())
    }

    /// Records the libraries that a command may link.
    ///
    /// CUDA's targets may reach a link command through variables, so they count in any command.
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
            self.facts.links.insert(library.to_owned());
        }
    }

    /// Handles a command that CMake is certain to execute.
    fn read_certain_command(&mut self, name: &str, args: &[&str], dir: &Path) {
        let facts = &mut self.facts;
        let is_required = args.contains(&"REQUIRED");

        match (name, args) {
            ("project", [_, languages @ ..]) | ("enable_language", languages) => {
                facts.compilers.extend(languages.iter().copied().filter_map(Compiler::for_name));
            }
            ("flex_target" | "bison_target", _) => facts.require(name.trim_end_matches("_target")),
            ("enable_testing", _) => self.enables_tests |= dir == self.top,
            ("fetchcontent_makeavailable" | "fetchcontent_populate" | "cpmaddpackage", _) => {
                facts.downloads = true;
            }
            ("find_package", ["Boost", components @ ..]) if is_required => {
                facts.require("Boost");
                for component in
                    components.iter().filter(|word| word.starts_with(char::is_lowercase))
                {
                    facts.require(&format!("boost_{component}"));
                }
            }
            ("find_package", [package, ..]) if is_required => facts.require(package),
            ("pkg_check_modules", [_, modules @ ..]) if is_required => {
                for module in modules.iter().filter(|word| !is_keyword(word)) {
                    facts.require_modules(module);
                }
            }
            ("find_library" | "find_program" | "pkg_search_module", [_, names @ ..])
                if is_required =>
            {
                if let Some(first) = first_name(names) {
                    facts.require(first);
                }
            }
            _ => facts.has_tests |= self.test_commands.contains(name),
        }
    }

    /// Declares an option. A value that is already set takes precedence over the default.
    fn declare_option(&mut self, name: &str, default: &str, live: Truth) {
        let default = if live == Truth::Yes { self.value(default) } else { Truth::Maybe };
        let value = *self.variables.entry(name.to_owned()).or_insert(default);
        self.options.insert(name.to_owned(), value);
    }

    /// Resolves the argument of `include`, which may be the name of one of the project's modules.
    fn resolve_include(&self, written: &str, dir: &Path) -> PathBuf {
        let module = self.modules.get(written).copied();
        module.map_or_else(|| self.resolve_path(written, dir), Path::to_owned)
    }

    /// Resolves a path as written in a CMake file, which may start with a directory variable.
    fn resolve_path(&self, written: &str, dir: &Path) -> PathBuf {
        match written.split_once("}/") {
            Some((variable, rest)) if variable.contains("CURRENT") => dir.join(rest),
            Some((_, rest)) => self.top.join(rest),
            None => dir.join(written.trim_start_matches("./")),
        }
    }
}

fn is_keyword(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}

/// Returns the first name in the arguments of a search.
fn first_name<'a>(args: &[&'a str]) -> Option<&'a str> {
    args.iter().copied().find(|word| !is_keyword(word))
}
