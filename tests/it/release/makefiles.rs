//! Plain Makefiles, which use the usual variables in their own ways.

use crate::support::library::Library;

const LINK_COMMAND: &str =
    "\t$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -fPIC -shared -Wl,-soname,libtiny.so.1 -o $@ $<\n";

/// Releases the library, and returns its directory in the package. The multiarch triplet is shown
/// as `TRIPLET`.
#[track_caller]
fn installs_to(files: &[(&str, &str)], args: &str) -> String {
    let lib = Library::new();
    lib.use_build_system(files, args);
    assert_eq!(lib.packaged_build(&lib.release("")), 1918);
    let directory = lib.sh("find unpacked -name libtiny.so.1 -printf %h");
    directory.replace("unpacked", "").replace(&lib.sh("cc -dumpmachine"), "TRIPLET")
}

#[test]
fn a_variable_that_names_the_install_directory_is_overridden() {
    for (assignment, directory) in [
        ("LIBDIR := /usr/local/lib", "$(DESTDIR)$(LIBDIR)"),
        ("LIBDIR = usr/lib", "\"$(DESTDIR)\"/$(LIBDIR)"),
        ("prefix = $(HOME)\nlibdir = ${prefix}/lib", "$(DESTDIR)$(libdir)"),
        ("", "$(DESTDIR)$(LIBDIR)"),
        ("LIBDIR = /opt/lib", "$$DESTDIR$$LIBDIR"),
    ] {
        let makefile = format!(
            "{assignment}\n\
             libtiny.so.1: tiny.c\n\
             {LINK_COMMAND}install:\n\
             \tinstall -D -t {directory} libtiny.so.1\n"
        );
        assert_eq!(installs_to(&[("Makefile", &makefile)], ""), "/usr/lib/TRIPLET", "{assignment}");
    }
}

#[test]
fn a_variable_that_the_makefile_uses_internally_is_not_overridden() {
    let install = "install:\n\tinstall -D -t $(DESTDIR)$(PREFIX)/lib lib/libtiny.so.1\n";
    for assignment in ["LIBDIR := ../lib", "LIBDIR ?= ../lib", "LIBDIR = $(CURDIR)/../lib"] {
        let inner = format!(
            "{assignment}\n$(LIBDIR)/libtiny.so.1: ../tiny.c\n\tmkdir -p $(LIBDIR)\n{LINK_COMMAND}"
        );
        let outer = format!(
            "PREFIX = /usr/local\nall:\n\t$(MAKE) -C src\n{}",
            install.replace(":\n", ": all\n")
        );
        assert_eq!(installs_to(&[("Makefile", &outer), ("src/Makefile", &inner)], ""), "/usr/lib");
    }
    for (assignments, directory) in [
        ("PREFIX ?= /usr/local\nLIBDIR ?= lib", "$(DESTDIR)$(PREFIX)/$(LIBDIR)"),
        ("LIBDIR = $(DESTDIR)/usr/lib", "$(LIBDIR)"),
        ("prefix =\nCC = $(prefix)cc", "$(DESTDIR)/usr/lib"),
    ] {
        let makefile = format!(
            "{assignments}\n\
             libtiny.so.1: tiny.c\n\
             {LINK_COMMAND}install:\n\
             \tinstall -D -t {directory} libtiny.so.1\n"
        );
        assert_eq!(installs_to(&[("Makefile", &makefile)], ""), "/usr/lib", "{assignments}");
    }
}

#[test]
fn a_variable_with_two_meanings_in_one_tree_is_left_to_each_makefile() {
    let library = format!(
        "prefix ?= /usr/local\n\
         LIBDIR ?= $(prefix)/lib\n\
         libdir ?= $(LIBDIR)\n\
         libtiny.so.1: ../tiny.c\n\
         {LINK_COMMAND}install: libtiny.so.1\n\
         \tinstall -D -t $(DESTDIR)$(libdir) $<\n"
    );
    for (assignment, installed) in [
        ("LIBDIR := ../lib", "lib tools"),
        ("LIBDIR := $(abspath ../lib)", "lib tools"),
        ("TOP = ..\nLIBDIR ?= $(TOP)/lib", "lib tools"),
        ("LIBDIR := ../lib", "lib"),
    ] {
        let top = format!(
            "all:\n\t$(MAKE) -C lib\n\t$(MAKE) -C tools\n\
             install:\n\tfor part in {installed}; do $(MAKE) -C $$part install; done\n"
        );
        let tools = format!("{assignment}\ncopy:\n\tcp $(LIBDIR)/libtiny.so.1 $@\ninstall: copy\n");
        let files = [("Makefile", &*top), ("lib/Makefile", &library), ("tools/Makefile", &tools)];
        assert_eq!(installs_to(&files, ""), "/usr/lib/TRIPLET", "{assignment}; {installed}");
    }
}

#[test]
fn flags_in_args_reach_the_compiler_together_with_the_makefiles_flags() {
    let source = "#include <number.h>\n\
        int tiny_build(void) { return TINY_BUILD * CHOSEN * __OPTIMIZE__; }\n";
    for assignment in [
        "CFLAGS += -Iinclude",
        "CFLAGS := -Iinclude $(CFLAGS)",
        "CFLAGS = -O0\nCPPFLAGS += -Iinclude",
    ] {
        let makefile = format!(
            "{assignment}\n\
             libtiny.so.1: tiny.c\n\
             {LINK_COMMAND}install:\n\
             \tinstall -D -t $(DESTDIR)$(LIBDIR) libtiny.so.1\n"
        );
        let files = [
            ("Makefile", &*makefile),
            ("tiny.c", source),
            ("include/number.h", "#include \"../versions.hpp\"\n"),
        ];
        installs_to(&files, "'CFLAGS=-w -DCHOSEN=1', 'CPPFLAGS=-DNDEBUG'");
    }
}

#[test]
fn probing_the_makefile_leaves_nothing_in_the_checkout() {
    let makefile = format!(
        "LIBDIR = /opt/lib\n\
         KEPT := $(shell [ -e kept ] || echo $(LIBDIR) >kept; cat kept)\n\
         libtiny.so.1: tiny.c\n\
         {LINK_COMMAND}install:\n\
         \tmkdir -p $(DESTDIR)$(LIBDIR); cp libtiny.so.1 $(DESTDIR)$(KEPT)\n"
    );
    assert_eq!(installs_to(&[("Makefile", &makefile)], ""), "/usr/lib/TRIPLET");
}
