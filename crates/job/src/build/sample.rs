//! A minimal library for each build system. `debwright check` builds it to test the tools.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use debwright_base::fs;
use walkdir::WalkDir;

use super::lines::Survey;
use super::system::{BuildSystem, Configure};

const SOURCE: &str = "#include <string.h>
size_t sample(const char *text);
size_t sample(const char *text) { return strlen(text); }
";

/// Prefixes of the arguments that select a tool. The project's other arguments do not apply to a
/// sample.
const TOOL_ARGUMENTS: [&str; 6] =
    ["-G", "CC=", "CXX=", "-DCMAKE_C_COMPILER", "-DCMAKE_CXX_COMPILER", "-DCMAKE_MAKE_PROGRAM"];
/// Arguments that select the tools through a file or a target, which works only in the project's
/// own build.
const CUSTOM_TOOLCHAIN_ARGUMENTS: [&str; 6] =
    ["CMAKE_TOOLCHAIN_FILE", "--toolchain", "--preset", "--cross-file", "--native-file", "--host"];

/// A language that a sample can be written in.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    /// Returns the languages in which the checkout has at least one file.
    pub(crate) fn all_in(checkout: &Path) -> Vec<Self> {
        let walk = WalkDir::new(checkout).into_iter();
        let mut found = Vec::new();
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git").flatten() {
            match entry.path().extension().and_then(|extension| extension.to_str()) {
                Some("c") => found.push(Self::C),
                Some("cc" | "cpp" | "cxx") => found.push(Self::Cxx),
                _ => {}
            }
        }
        [Self::C, Self::Cxx].into_iter().filter(|language| found.contains(language)).collect()
    }

    fn pick<'a>(self, c: &'a str, cxx: &'a str) -> &'a str {
        if self == Self::C { c } else { cxx }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.pick("C", "C++"))
    }
}

/// Returns the argument that keeps a sample from using the project's compiler, if there is one.
pub(crate) fn custom_toolchain_argument(args: &[String]) -> Option<&String> {
    args.iter().find(|arg| CUSTOM_TOOLCHAIN_ARGUMENTS.iter().any(|known| arg.contains(known)))
}

/// The files of a sample library, and the commands that build it.
pub struct Sample {
    files: Vec<(&'static str, String)>,
    /// The shell lines that build and install the sample.
    pub lines: Vec<String>,
}

impl Sample {
    pub fn new(system: BuildSystem, language: Language, args: &[String]) -> Self {
        let file = language.pick("sample.c", "sample.cpp");
        let compiler = language.pick("CC", "CXX");
        let flags = language.pick("CFLAGS", "CXXFLAGS");
        let link = format!("-fPIC -shared -o libsample.so {file}");
        let makefile = format!(
            "libsample.so:\n\t$({compiler}) $(CPPFLAGS) $({flags}) $(LDFLAGS) {link}\n\
             install:\n\tinstall -D libsample.so \"$(DESTDIR)/libsample.so\"\n"
        );

        let mut files = vec![(file, SOURCE.to_owned())];
        let system = match system {
            BuildSystem::Autotools(Configure::Committed) => BuildSystem::Make,
            BuildSystem::Autotools(_) => BuildSystem::Autotools(Configure::Autoreconf),
            other => other,
        };
        match system {
            BuildSystem::Custom | BuildSystem::Debian => {}
            BuildSystem::Make => files.push(("Makefile", makefile)),
            BuildSystem::CMake | BuildSystem::CPack => files.push((
                "CMakeLists.txt",
                format!(
                    "cmake_minimum_required(VERSION 3.13)\nproject(sample {})\n\
                     add_library(sample SHARED {file})\ninstall(TARGETS sample DESTINATION lib)\n",
                    language.pick("C", "CXX")
                ),
            )),
            BuildSystem::Meson => files.push((
                "meson.build",
                format!(
                    "project('sample', '{}')\nshared_library('sample', '{file}', install: true)\n",
                    language.pick("c", "cpp")
                ),
            )),
            BuildSystem::Autotools(_) => files.extend([
                (
                    "configure.ac",
                    format!(
                        "AC_INIT([sample], [1])\nAC_PROG_{compiler}\n\
                         AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
                    ),
                ),
                ("Makefile.in", format!("{compiler} = @{compiler}@\n{makefile}")),
            ]),
        }

        let direct_command = format!(
            "${{{compiler}:-{}}} $CPPFLAGS ${flags} $LDFLAGS {link}",
            language.pick("cc", "c++")
        );
        let lines = system.lines(&tool_arguments(args), &[direct_command], &Survey::default());
        Self { files, lines: [lines.configure, lines.compile].concat() }
    }

    pub fn write(&self, directory: &Path) -> Result<()> {
        fs::create_dir(directory, 0o755)?;
        for (name, text) in &self.files {
            let path = directory.join(name);
            std::fs::write(&path, text)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

/// Returns the arguments that select a tool.
fn tool_arguments(args: &[String]) -> Vec<String> {
    let selects_tool = |(index, arg): &(usize, &String)| {
        let is_generator_name = *index > 0 && args[index - 1] == "-G";
        is_generator_name || TOOL_ARGUMENTS.iter().any(|prefix| arg.starts_with(prefix))
    };
    args.iter().enumerate().filter(selects_tool).map(|(_, arg)| arg.clone()).collect()
}
