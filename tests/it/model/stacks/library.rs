//! The source of one library of the stack.
//!
//! `NAME_check` fills each dependency's struct through that dependency, and reads a member back. It
//! returns 0 if the two were compiled with different layouts, here or anywhere below.

use std::fmt::Write;

use super::moves::Edit;

const NAMES: [&str; 4] = ["aq", "bq", "cq", "dq"];

#[derive(Clone)]
pub struct Source {
    pub name: &'static str,
    dependencies: Vec<&'static str>,
    revision: u32,
    soname: u32,
    /// How many members come before the one that dependants read.
    padding: u32,
    pub has_export: bool,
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
            Edit::ToggleUse => self.uses_exports = !self.uses_exports,
        }
    }

    /// Each file's name and content.
    pub fn files(&self) -> [(String, String); 3] {
        [
            (format!("{}.h", self.name), self.header()),
            (format!("{}.c", self.name), self.code()),
            ("build.sh".to_owned(), self.build_script()),
        ]
    }

    /// The names that dependants link carry the SONAME's number, so that two can be loaded at once.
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
        for other in &self.dependencies {
            writeln!(text, "#include <{other}.h>").unwrap();
            writeln!(
                checks,
                "static struct {{ struct {other}_info info; int room[64]; }} {other};
if (!{other}_fill(&{other}.info) || {other}.info.value != 7) return 0;"
            )
            .unwrap();
            if self.uses_exports {
                writeln!(
                    checks,
                    "#ifdef {other}_HAS_EXTRA\nif (!{other}_extra()) return 0;\n#endif"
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
        let links: String = self.dependencies.iter().map(|other| format!(" -l{other}")).collect();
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
