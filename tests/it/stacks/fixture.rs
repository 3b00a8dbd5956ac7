//! Small libraries that call each other. Each has a remote `NAME.git`, a clone `NAME/` and a project.

use serde_json::Value;

use crate::support::library::Library;

/// `bottom` at the bottom, `left` and `right` on it, and `top` on those. The names sort otherwise.
pub const DIAMOND: [(&str, &[&str]); 4] =
    [("top", &["left", "right"]), ("left", &["bottom"]), ("right", &["bottom"]), ("bottom", &[])];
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

/// Prints the build number of the `bottom` that a library of the stack has loaded.
pub const SAY: &str = r#"#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW);
    if (!library) return puts(dlerror()), 1;
    printf("%d\n", ((int (*)(void)) dlsym(library, words[2]))());
}
"#;

pub fn stack(projects: &[(&str, &[&str])]) -> Library {
    let library = Library::new();
    library.write("config.toml", "state_dir = 'state'\n");
    for (name, needs) in projects {
        add(&library, name, needs);
    }
    library.write("say.c", SAY);
    library.sh("cc -o say say.c");
    library
}

/// `NAME_call` gives the build number of the library at the bottom.
pub fn add(library: &Library, name: &str, needs: &[&str]) {
    let includes: String = needs.iter().map(|need| format!("#include <{need}.h>\n")).collect();
    let calls = Vec::from_iter(needs.iter().map(|need| format!("{need}_call()")));
    let value = if needs.is_empty() { "BUILD".to_owned() } else { calls.join(", ") };
    for (file, text) in [
        ("versions.hpp".to_owned(), "#define BUILD 100\n".to_owned()),
        ("soname".to_owned(), "1\n".to_owned()),
        ("LICENSE".to_owned(), "Copyright 2026 Team\nAnyone may use this.\n".to_owned()),
        ("build.sh".to_owned(), BUILD.replace("NAME", name).replace("NEEDS", &needs.join(" "))),
        (format!("{name}.h"), format!("int {name}_call(void);\n")),
        (
            format!("{name}.c"),
            format!(
                "#include \"versions.hpp\"\n{includes}int {name}_call(void) {{ return {value}; }}\n"
            ),
        ),
    ] {
        library.write(&format!("{name}/{file}"), text);
    }
    library.publish_directory(name);
    library.append("config.toml", &tables(name, name, needs));
}

pub fn tables(project: &str, remote: &str, needs: &[&str]) -> String {
    format!(
        "\n[project.{project}]\nneeds = {needs:?}\nsource = {{ url = '{remote}.git', branch = 'main' }}\n\
         [project.{project}.version]\nfile = 'versions.hpp'\nmacro = 'BUILD'\nbase = '1.0.0'\n\
         [project.{project}.build]\nrun = ['sh build.sh']\n\
         [project.{project}.package]\nmaintainer = 'Team <team@example.com>'\ndescription = 'the {remote} library'\n"
    )
}

pub fn change(library: &Library, name: &str) {
    library.push_in(name, "Change a comment", &format!("echo '// more' >>{name}.c"));
}

/// Gives `name` the export `NAME_extra`.
pub fn export_extra(library: &Library, name: &str) {
    let script = format!("echo 'int {name}_extra(void) {{ return 1; }}' >>{name}.c");
    library.push_in(name, "Add a function", &script);
}

pub fn use_extra(library: &Library, user: &str, name: &str) {
    let code =
        format!("int {name}_extra(void); int {user}_uses(void) {{ return {name}_extra(); }}");
    library.push_in(user, "Use the new function", &format!("echo '{code}' >>{user}.c"));
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// Such as "bottom released, left unchanged".
pub fn outcomes(result: &Value) -> String {
    let runs = result["runs"].as_array().unwrap_or_else(|| panic!("no runs in {result:#}"));
    let word = |run: &Value| format!("{} {}", text(&run["project"]), text(&run["outcome"]));
    Vec::from_iter(runs.iter().map(word)).join(", ")
}

/// The build numbers that a channel offers, such as "app 101, bottom 101, bottom 102".
pub fn offers(library: &Library, arguments: &str) -> String {
    let listed = library.json(&format!("repo list {arguments}"));
    let word = |it: &Value| {
        let build = text(&it["version"]).split(['+', '-']).nth(1).unwrap().to_owned();
        format!("{} {build}", text(&it["project"]))
    };
    Vec::from_iter(listed["releases"].as_array().unwrap().iter().map(word)).join(", ")
}

pub fn field(library: &Library, run: &Value, package: &str, name: &str) -> String {
    let found = run["packages"].as_array().unwrap().iter().find(|it| it["name"] == package);
    let path = text(&found.unwrap_or_else(|| panic!("no {package} in {run:#}"))["path"]);
    library.sh(&format!("dpkg-deb -f '{path}' {name}"))
}

/// Shell lines by which a client in a root follows a channel. `directory` is below `apt.dir`.
pub fn follow(directory: &str, channel: &str) -> String {
    let top = format!("/mnt/state/apt/{directory}");
    format!(
        "echo 'deb [signed-by={top}/key.asc] file:{top} {channel} main' >/etc/apt/sources.list
        mkdir -p /tmp/{{lists,archives}}/partial
        echo 'Dir::State::Lists /tmp/lists; Dir::Cache /tmp;' >/etc/apt/apt.conf.d/9directories
        apt-get -qq update >&2\n"
    )
}

/// The arguments of the command that a refusal names in backquotes.
pub fn advised(refusal: &str, start: &str) -> String {
    let found = refusal.split('`').find(|part| part.starts_with(&format!("debwright {start}")));
    found.unwrap_or_else(|| panic!("no advice in {refusal}"))["debwright ".len()..].to_owned()
}

/// The project's builds wait until the file `gate/PROJECT` is gone.
pub fn hold(library: &Library, project: &str) {
    library.write(&format!("gate/{project}"), "");
    let wait = format!(
        "echo waiting at the gate; while [ -e {}/{project} ]; do sleep 0.05; done",
        library.path("gate").display()
    );
    library.push_in(project, "Wait", &format!("sed -i '1i {wait}' build.sh"));
    library.set(&format!("project.{project}.build"), "read_only = ['gate']");
}

/// Makes `USER_call` read a member of a struct that `name` fills with 7.
pub fn share_a_struct(library: &Library, user: &str, name: &str) {
    let script = format!(
        "echo 'struct {name}_info {{ int value; }}; void {name}_fill(struct {name}_info *);' >>{name}.h
        printf '%s\\n' '#include \"{name}.h\"' 'void {name}_fill(struct {name}_info *info) {{ info->value = 7; }}' >>{name}.c"
    );
    library.push_in(name, "Add a struct", &script);
    let body = format!("static struct {name}_info info[2]; {name}_fill(info); return info->value;");
    library.push_in(
        user,
        "Read the struct",
        &format!("sed -i 's/return {name}_call();/{body}/' {user}.c"),
    );
}

/// Moves the member that [`share_a_struct`] has added, under the same SONAME.
pub fn break_the_struct(library: &Library, name: &str) {
    library.push_in(
        name,
        "Add a first member",
        &format!("sed -i 's/int value/int first; &/' {name}.h"),
    );
}
