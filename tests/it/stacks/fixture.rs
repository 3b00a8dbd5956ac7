//! A stack of small libraries that call each other.
//!
//! Each library has a git remote `NAME.git`, a clone `NAME/` and a project in the config. Its first
//! release has the build number 101.

use itertools::Itertools;
use serde_json::Value;

use crate::support::library::Library;

/// Four projects with their dependencies. They are deliberately not listed in build order.
pub const DIAMOND: [(&str, &[&str]); 4] =
    [("top", &["left", "right"]), ("left", &["bottom"]), ("right", &["bottom"]), ("bottom", &[])];
/// A project and its dependency.
pub const PAIR: [(&str, &[&str]); 2] = [("app", &["bottom"]), ("bottom", &[])];

const BUILD: &str = r#"set -e
soname=libNAME.so.$(cat soname)
flags=$([ -z "NEEDS" ] || pkg-config --cflags --libs NEEDS)
${CC:-cc} $CFLAGS $LDFLAGS -fPIC -shared -Wl,-soname,$soname -o $soname.0 NAME.c $flags
install -D $soname.0 "$DESTDIR$LIBDIR/$soname.0"
install -D -m644 NAME.h "$DESTDIR$PREFIX/include/NAME.h"
mkdir "$DESTDIR$LIBDIR/pkgconfig"
printf '%s\n' 'Name: NAME' 'Description: NAME' 'Version: 1' 'Requires.private: NEEDS' \
    "Cflags: -I$PREFIX/include" "Libs: -L$LIBDIR -lNAME" >"$DESTDIR$LIBDIR/pkgconfig/NAME.pc"
"#;

/// The source of `./say LIBRARY FUNCTION`, which loads a library and prints the result of one of
/// its functions.
const SAY: &str = r#"#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    printf("%d\n", ((int (*)(void)) dlsym(library, words[2]))());
}
"#;

/// Creates the projects, each of which is given with its dependencies, and compiles `./say`.
pub fn stack(projects: &[(&str, &[&str])]) -> Library {
    let library = Library::new();
    library.write("config.toml", "state_dir = 'state'\n");
    for (name, needs) in projects {
        add_library(&library, name, needs);
    }
    library.write("say.c", SAY);
    library.sh("cc -o say say.c");
    library
}

/// Adds a library to the stack. Its function `NAME_call` returns the build number of the library at
/// the bottom of the stack.
pub fn add_library(library: &Library, name: &str, needs: &[&str]) {
    let includes: String =
        needs.iter().map(|dependency| format!("#include <{dependency}.h>\n")).collect();
    let calls = needs.iter().map(|dependency| format!("{dependency}_call()")).join(", ");
    let value = if needs.is_empty() { "BUILD" } else { &calls };
    let code = format!(
        "#include \"versions.hpp\"\n{includes}int {name}_call(void) {{ return {value}; }}\n"
    );

    let write = |file: &str, text: &str| library.write(&format!("{name}/{file}"), text);
    write("versions.hpp", "#define BUILD 100\n");
    write("soname", "1\n");
    write("LICENSE", "Copyright 2026 Team\nAnyone may use this.\n");
    write("build.sh", &BUILD.replace("NAME", name).replace("NEEDS", &needs.join(" ")));
    write(&format!("{name}.h"), &format!("int {name}_call(void);\n"));
    write(&format!("{name}.c"), &code);
    library.publish_directory(name);
    library.append("config.toml", &project_tables(name, name, needs));
}

/// Returns the config tables of a project whose source is in `REMOTE.git`.
pub fn project_tables(project: &str, remote: &str, needs: &[&str]) -> String {
    format!(
        "\n[project.{project}]\nneeds = {needs:?}\n\
         source = {{ url = '{remote}.git', branch = 'main' }}\n\
         [project.{project}.version]\nfile = 'versions.hpp'\nmacro = 'BUILD'\nbase = '1.0.0'\n\
         [project.{project}.build]\nrun = ['sh build.sh']\n\
         [project.{project}.package]\nmaintainer = 'Team <team@example.com>'\n\
         description = 'the {remote} library'\n"
    )
}

/// Pushes a change that alters no symbol.
pub fn push_comment(library: &Library, name: &str) {
    library.push_in(name, "Change a comment", &format!("echo '// more' >>{name}.c"));
}

/// Gives `name` the export `NAME_extra`.
pub fn export_extra(library: &Library, name: &str) {
    let script = format!("echo 'int {name}_extra(void) {{ return 1; }}' >>{name}.c");
    library.push_in(name, "Add a function", &script);
}

/// Makes `user` call the function that [`export_extra`] has added to `name`.
pub fn use_extra(library: &Library, user: &str, name: &str) {
    let code =
        format!("int {name}_extra(void); int {user}_uses(void) {{ return {name}_extra(); }}");
    library.push_in(user, "Use the new function", &format!("echo '{code}' >>{user}.c"));
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// Summarises the runs of a command, as in "bottom released, left unchanged".
pub fn outcomes(result: &Value) -> String {
    let runs = result["runs"].as_array().unwrap_or_else(|| panic!("no runs in {result:#}"));
    runs.iter().map(|run| format!("{} {}", text(&run["project"]), text(&run["outcome"]))).join(", ")
}

/// Summarises the releases that `repo list` prints, as in "app 101, bottom 101, bottom 102".
pub fn published_releases(library: &Library, arguments: &str) -> String {
    let listed = library.json(&format!("repo list {arguments}"));
    let summary = |release: &Value| {
        let build = text(&release["version"]).split(['+', '-']).nth(1).unwrap();
        format!("{} {build}", text(&release["project"]))
    };
    listed["releases"].as_array().unwrap().iter().map(summary).join(", ")
}

/// Returns a control field of a package that the run has built.
pub fn package_field(library: &Library, run: &Value, package: &str, name: &str) -> String {
    let packages = run["packages"].as_array().unwrap();
    let found = packages.iter().find(|candidate| candidate["name"] == package);
    let path = text(&found.unwrap_or_else(|| panic!("no {package} in {run:#}"))["path"]);
    library.sh(&format!("dpkg-deb -f '{path}' {name}"))
}

/// Returns shell lines that make a channel the only apt source of a client in a root. `directory`
/// is relative to `apt.dir`.
pub fn use_channel(directory: &str, channel: &str) -> String {
    let repository = format!("/mnt/state/apt/{directory}");
    format!(
        "echo 'deb [signed-by={repository}/key.asc] file:{repository} {channel} main' \
         >/etc/apt/sources.list
        mkdir -p /tmp/{{lists,archives}}/partial
        echo 'Dir::State::Lists /tmp/lists; Dir::Cache /tmp;' >/etc/apt/apt.conf.d/9directories
        apt-get -qq update >&2\n"
    )
}

/// Returns the arguments of the command that a refusal recommends in backquotes. The arguments
/// must begin with `start`.
pub fn advised_command(refusal: &str, start: &str) -> String {
    let found = refusal.split('`').find(|part| part.starts_with(&format!("debwright {start}")));
    let command = found.unwrap_or_else(|| panic!("no advice in {refusal}"));
    command["debwright ".len()..].to_owned()
}

/// Makes the project's builds wait until the file `sync/PROJECT` is removed.
pub fn block_builds(library: &Library, project: &str) {
    library.write(&format!("sync/{project}"), "");
    let wait = format!(
        "echo the build is blocked; while [ -e {}/{project} ]; do sleep 0.05; done",
        library.path("sync").display()
    );
    library.push_in(project, "Wait", &format!("sed -i '1i {wait}' build.sh"));
    library.set(&format!("project.{project}.build"), "read_only = ['sync']");
}

/// Makes `USER_call` read a member of a struct that `name` fills with 7.
pub fn share_a_struct(library: &Library, user: &str, name: &str) {
    let script = format!(
        "echo 'struct {name}_info {{ int value; }}; \
         void {name}_fill(struct {name}_info *);' >>{name}.h
        printf '%s\\n' '#include \"{name}.h\"' 'void {name}_fill(struct {name}_info *info) {{ \
        info->value = 7; }}' >>{name}.c"
    );
    library.push_in(name, "Add a struct", &script);
    let body = format!("static struct {name}_info info[2]; {name}_fill(info); return info->value;");
    library.push_in(
        user,
        "Read the struct",
        &format!("sed -i 's/return {name}_call();/{body}/' {user}.c"),
    );
}

/// Moves the member that [`share_a_struct`] has added, without changing the SONAME.
pub fn break_the_struct(library: &Library, name: &str) {
    library.push_in(
        name,
        "Add a first member",
        &format!("sed -i 's/int value/int first; &/' {name}.h"),
    );
}
