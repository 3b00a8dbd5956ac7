//! The source of one library of the stack.
//!
//! The function `NAME_check` lets each dependency fill its own struct, and then reads a member
//! back. It returns 0 if a library and its dependency were compiled with different layouts, at any
//! depth of the stack.

use std::fmt::Write;

use super::operations::Edit;

const NAMES: [&str; 4] = ["aq", "bq", "cq", "dq"];

#[derive(Clone)]
pub struct Source {
    pub name: &'static str,
    dependencies: Vec<&'static str>,
    revision: u32,
    soname: u32,
    /// How many members come before the member that dependants read.
    padding: u32,
    /// Whether the library exports the optional function `NAME_extra`.
    pub has_export: bool,
    /// Whether the library calls its dependencies' optional functions.
    uses_exports: bool,
}

impl Source {
    pub fn new(index: usize, dependencies: &[usize]) -> Self {
        Self {
            name: NAMES[index],
            dependencies: dependencies.iter().map(|dependency| NAMES[*dependency]).collect(),
            revision: 0,
            soname: 1,
            padding: 1,
            has_export: true,
            uses_exports: index % 2 == 1,
        }
    }

    pub fn apply(&mut self, edit: Edit) {
        self.revision += 1;
        match edit {
            Edit::Comment => {}
            Edit::Layout => self.padding += 1,
            Edit::Soname => self.soname += 1,
            Edit::ToggleExport => self.has_export = !self.has_export,
            Edit::ToggleExportUse => self.uses_exports = !self.uses_exports,
        }
    }

    /// Returns each file's name and content.
    pub fn files(&self) -> [(String, String); 3] {
        [
            (format!("{}.h", self.name), self.header()),
            (format!("{}.c", self.name), self.code()),
            ("build.sh".to_owned(), self.build_script()),
        ]
    }

    /// Symbol names include the SONAME's number, so that two SONAMEs can be loaded at once.
    fn header(&self) -> String {
        let Self { name, soname, padding, .. } = self;
        let mut text = format!(
            "struct {name}_info {{ int before[{padding}]; int value; }};
int {name}_fill(struct {name}_info *) __asm__(\"{name}{soname}_fill\");\n"
        );
        if self.has_export {
            writeln!(text, "#define {name}_HAS_EXTRA").unwrap();
            writeln!(text, "int {name}_extra(void) __asm__(\"{name}{soname}_extra\");").unwrap();
        }
        text
    }

    fn code(&self) -> String {
        let Self { name, revision, .. } = self;
        let mut text = format!("// {revision}\n#include \"{name}.h\"\n");
        let mut checks = String::new();
        for dependency in &self.dependencies {
            writeln!(text, "#include <{dependency}.h>").unwrap();
            writeln!(
                checks,
                "static struct {{ struct {dependency}_info info; int room[64]; }} {dependency};
if (!{dependency}_fill(&{dependency}.info) || {dependency}.info.value != 7) return 0;"
            )
            .unwrap();
            if self.uses_exports {
                writeln!(
                    checks,
                    "#ifdef {dependency}_HAS_EXTRA\nif (!{dependency}_extra()) return 0;\n#endif"
                )
                .unwrap();
            }
        }
        writeln!(
            text,
            "static int check(void) {{\n{checks}return 1; }}
int {name}_check(void) {{ return check(); }}
int {name}_fill(struct {name}_info *info) {{ info->value = 7; return check(); }}
#ifdef {name}_HAS_EXTRA\nint {name}_extra(void) {{ return 1; }}\n#endif"
        )
        .unwrap();
        text
    }

    fn build_script(&self) -> String {
        let Self { name, soname, .. } = self;
        let links: String =
            self.dependencies.iter().map(|dependency| format!(" -l{dependency}")).collect();
        format!(
            r#"set -e
file=lib{name}.so.{soname}
cc -g -gz=none -nostdlib -fPIC -shared -Wl,-soname,$file -o $file.0 {name}.c{links}
install -D $file.0 "$DESTDIR$LIBDIR/$file.0"
install -D -m644 {name}.h "$DESTDIR$PREFIX/include/{name}.h"
"#
        )
    }
}
