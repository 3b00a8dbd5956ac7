//! A library of a few lines for each build system, by which `check` tries the tools.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};

use super::lines::Survey;
use super::system::{BuildSystem, Configure};

const SOURCE: &str = "#include <string.h>
size_t sample(const char *text);
size_t sample(const char *text) { return strlen(text); }
";

/// Arguments that name a tool. The project's other arguments mean nothing to a sample.
const TOOLS: [&str; 6] =
    ["-G", "CC=", "CXX=", "-DCMAKE_C_COMPILER", "-DCMAKE_CXX_COMPILER", "-DCMAKE_MAKE_PROGRAM"];
/// Arguments that name the tools through a file or a target, as only the project's own build can.
const OWN_TOOLCHAIN: [&str; 6] =
    ["CMAKE_TOOLCHAIN_FILE", "--toolchain", "--preset", "--cross-file", "--native-file", "--host"];

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    /// Those in which the checkout has any file.
    pub fn all_in(checkout: &Path) -> Vec<Self> {
        let walk = walkdir::WalkDir::new(checkout).into_iter();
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

/// The argument that keeps a sample from using the project's compiler, if there is one.
pub fn own_toolchain(args: &[String]) -> Option<&String> {
    args.iter().find(|arg| OWN_TOOLCHAIN.iter().any(|sign| arg.contains(sign)))
}

pub struct Sample {
    files: Vec<(&'static str, String)>,
    /// They build and install it.
    pub lines: Vec<String>,
}

impl Sample {
    pub fn new(system: BuildSystem, language: Language, args: &[String]) -> Self {
        let (file, compiler) =
            (language.pick("sample.c", "sample.cpp"), language.pick("CC", "CXX"));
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
            BuildSystem::Custom => {}
            BuildSystem::Make => files.push(("Makefile", makefile)),
            BuildSystem::CMake => files.push((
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
                    format!("AC_INIT([sample], [1])\nAC_PROG_{compiler}\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"),
                ),
                ("Makefile.in", format!("{compiler} = @{compiler}@\n{makefile}")),
            ]),
        }
        let by_hand = format!(
            "${{{compiler}:-{}}} $CPPFLAGS ${flags} $LDFLAGS {link}",
            language.pick("cc", "c++")
        );
        let lines = system.lines(&tool_arguments(args), &[by_hand], &Survey::default());
        Self { files, lines: [lines.configure, lines.compile].concat() }
    }

    pub fn write(&self, directory: &Path) -> Result<()> {
        debwright_base::fs::create_dir(directory, 0o755)?;
        for (name, text) in &self.files {
            let path = directory.join(name);
            std::fs::write(&path, text)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

fn tool_arguments(args: &[String]) -> Vec<String> {
    let names_tool = |(index, arg): &(usize, &String)| {
        let follows_option = *index > 0 && args[index - 1] == "-G";
        follows_option || TOOLS.iter().any(|start| arg.starts_with(start))
    };
    args.iter().enumerate().filter(names_tool).map(|(_, arg)| arg.clone()).collect()
}
