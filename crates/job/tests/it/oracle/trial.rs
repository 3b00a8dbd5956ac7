//! Builds and runs one case, and asks the gates about it.

use debwright_testing::TestDir;

use super::case::{Case, Version};
use crate::prebuilt::Prebuilt;
use crate::report::Report;

const CLIENT_PREAMBLE: &str = "#include <stdlib.h>
#include <string.h>
#ifdef __cplusplus
#include <new>
#endif
#include <case.h>
#define CHECK(...) do { if (!(__VA_ARGS__)) return 1; } while (0)
";

#[derive(Clone, Copy, PartialEq)]
pub enum Architecture {
    Amd64,
    Arm64,
}

#[derive(Clone, Copy)]
pub enum Compiler {
    Gcc,
    Clang,
}

#[derive(Clone, Copy)]
pub struct Toolchain {
    pub compiler: Compiler,
    pub architecture: Architecture,
}

/// The answers of the oracle and of the gates.
pub struct Trial {
    /// Whether the old client misbehaves with the new library.
    pub is_broken: bool,
    pub report: Report,
    directory: TestDir,
}

impl Toolchain {
    /// Returns the commands for C and for C++.
    fn commands(self) -> [String; 2] {
        let triplet = self.architecture.triplet();
        match self.compiler {
            Compiler::Gcc => ["gcc", "g++"].map(|name| format!("{triplet}-{name}")),
            Compiler::Clang => {
                ["clang", "clang++"].map(|name| format!("{name} --target={triplet}"))
            }
        }
    }
}

impl Architecture {
    fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    fn triplet(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64-linux-gnu",
            Self::Arm64 => "aarch64-linux-gnu",
        }
    }

    fn emulator(self) -> &'static str {
        match self {
            Self::Amd64 => "",
            Self::Arm64 => "qemu-aarch64 -L /usr/aarch64-linux-gnu",
        }
    }
}

impl Trial {
    /// Fails with the tools' output if the case does not build, or does not work before its change.
    pub fn run(case: &Case, toolchain: Toolchain) -> Result<Self, String> {
        let directory = TestDir::default();
        let [cc, cxx] = toolchain.commands();
        let compile =
            if case.is_cpp { format!("{cxx} -std=c++17 -x c++") } else { format!("{cc} -x c") };
        let library_directory = format!("usr/lib/{}", toolchain.architecture.triplet());

        let mut script = "set -e\n".to_owned();
        for (name, version) in [("old", Version::Old), ("new", Version::New)] {
            directory.write(&format!("{name}/usr/include/case.h"), version.of(&case.header));
            directory.write(
                &format!("{name}.c"),
                format!("#include <case.h>\n{}", version.of(&case.library)),
            );
            script += &format!(
                "mkdir -p {name}/{library_directory}
                {compile} -w -g -O2 -fPIC -shared -I{name}/usr/include {name}.c \
                    -Wl,-soname,libcase.so.1 -o {name}/{library_directory}/libcase.so.1\n"
            );
        }
        let Case { helpers, client, .. } = case;
        directory.write(
            "client.c",
            format!("{CLIENT_PREAMBLE}{helpers}int main() {{\n{client}return 0;\n}}\n"),
        );
        let emulator = toolchain.architecture.emulator();
        let run = |name| {
            format!("ulimit -c 0; LD_LIBRARY_PATH={name}/{library_directory} {emulator} ./client")
        };
        // Without -fPIE, every compiler copies the library's variables into the program.
        script += &format!(
            "{compile} -w -fno-PIE -no-pie -Iold/usr/include client.c -o client \
                -Lold/{library_directory} -l:libcase.so.1
            {}",
            run("old")
        );

        let before = directory.try_sh(&script);
        if before.code != Some(0) {
            return Err(format!("the case does not work before its change:\n{}", before.stderr));
        }
        let is_broken = directory.try_sh(&run("new")).code != Some(0);
        let settings = format!("build.env = {{ CC = {cc:?}, CXX = {cxx:?} }}");
        let prebuilt = Prebuilt::new(&directory, toolchain.architecture.name(), &settings);
        let report = prebuilt.compare("old", "new");
        Ok(Self { is_broken, report, directory })
    }

    /// Whether abidiff reports a change other than an addition.
    pub fn is_reported_by_abidiff(&self) -> bool {
        let ran = self.directory.try_sh(
            "abidiff --no-added-syms --hd1 old/usr/include --hd2 new/usr/include \
             {old,new}/usr/lib/*/libcase.so.1",
        );
        assert!(matches!(ran.code, Some(0 | 4 | 12)), "abidiff failed: {}", ran.stderr);
        ran.code != Some(0)
    }
}
