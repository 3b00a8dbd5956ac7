//! The fixture's library in C and C++, with typical build files for each build system.

use super::library::{CONFIG, Library};

/// A build system, and the files that build the library with it.
pub struct System {
    pub name: &'static str,
    files: &'static [(&'static str, &'static str)],
    /// The project's `build.args`.
    args: &'static str,
}

const CMAKE: &[(&str, &str)] = &[(
    "CMakeLists.txt",
    "cmake_minimum_required(VERSION 3.13)
project(NAME C CXX)
include(GNUInstallDirs)
add_library(NAME SHARED tiny.c words.cpp)
set_target_properties(NAME PROPERTIES VERSION 1.0 SOVERSION 1)
install(TARGETS NAME)
install(FILES NAME.h TYPE INCLUDE)
",
)];

const MAKEFILE: &str = "prefix = /usr/local
libdir = $(prefix)/lib
CFLAGS += -fPIC
CXXFLAGS += -fPIC
libNAME.so.1: tiny.o words.o
\t$(CXX) $(LDFLAGS) -shared -Wl,-soname,$@ -o $@ $^
install: libNAME.so.1
\tinstall -D -o root -g root -t $(DESTDIR)$(libdir) libNAME.so.1
\tinstall -D -m644 -t $(DESTDIR)$(prefix)/include NAME.h
";

const MESON: &str = "project('NAME', 'c', 'cpp')
shared_library('NAME', 'tiny.c', 'words.cpp', version: '1.0.0', install: true)
install_headers('NAME.h')
";

const CONFIGURE_AC: &str = "AC_INIT([NAME], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CXX
LT_INIT([disable-static])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
";

const MAKEFILE_AM: &str = "lib_LTLIBRARIES = libNAME.la
libNAME_la_SOURCES = tiny.c words.cpp
libNAME_la_LDFLAGS = -version-info 1
include_HEADERS = NAME.h
";

pub const SYSTEMS: [System; 5] = [
    System { name: "make", files: &[("Makefile", MAKEFILE)], args: "" },
    System { name: "cmake", files: CMAKE, args: "" },
    System { name: "ninja", files: CMAKE, args: "'-G', 'Ninja'" },
    System { name: "meson", files: &[("meson.build", MESON)], args: "" },
    System {
        name: "autotools",
        files: &[("configure.ac", CONFIGURE_AC), ("Makefile.am", MAKEFILE_AM)],
        args: "",
    },
];

const WORDS: &str = r#"#include <string>
extern "C" int tiny_build(void);
extern "C" int tiny_digits(void) { return std::to_string(tiny_build()).size(); }
"#;

impl Library {
    /// Adds a project with a remote of its own, `<name>.git`, whose library is `lib<name>.so.1`.
    pub fn add_project(&self, name: &str, system: &System) {
        self.sh(&format!(
            "mkdir {name}; cp lib/{{versions.hpp,tiny.c,LICENSE}} {name}
            cp lib/tiny.h {name}/{name}.h"
        ));
        self.write(&format!("{name}/words.cpp"), WORDS);
        for (file, text) in system.files {
            self.write(&format!("{name}/{file}"), text.replace("NAME", name));
        }
        self.publish_directory(name);
        let tables = CONFIG.split_once("\n\n").unwrap().1;
        let tables = tables.replace("project.tiny", &format!("project.{name}"));
        let tables = tables.replace("lib.git", &format!("{name}.git"));
        let args = format!("args = [{}]", system.args);
        self.append("config.toml", &tables.replace("run = [\"sh build.sh\"]", &args));
    }
}
