//! By default, anything that could harm a client or leak a secret is fixed or stops the release.

use crate::faults::remotes::{Scheme, httpd};
use crate::support::Ran;
use crate::support::library::Library;

/// Asserts that `release` and `check` fail with this message, and that no build number is used up.
#[track_caller]
fn assert_stops_before_the_bump(lib: &Library, message: &str) {
    let bumps = lib.bumps();
    lib.run("release").exits(1).stderr_has(message);
    assert_eq!(lib.bumps(), bumps);
    lib.run("check").exits(1).stdout_has(message);
}

/// Returns the path of a package that the run has made.
fn package_path(lib: &Library, run: u32, name: &str) -> String {
    lib.sh(&format!("ls state/runs/{run}/packages/{name}_*.deb"))
}

#[test]
fn smoke_tests_run_although_the_install_tests_are_off() {
    let lib = Library::quick();
    lib.set("project.tiny.verify", "run = ['exit 1']");
    lib.run("release").exits(1).stderr_has("`exit 1` of verify.run");
    assert!(lib.tags().is_empty());
    lib.edit("config.toml", "exit 1", "test -e /usr/include/tiny.h");
    lib.run("release").ok().stderr_has("passed: smoke");
}

#[test]
fn a_missing_path_for_the_smoke_tests_stops_the_release_before_the_bump() {
    let lib = Library::quick();
    lib.set("project.tiny.verify", "run = ['true']\nread_only = ['driver']");
    assert_stops_before_the_bump(&lib, "verify.read_only names");
    lib.edit("config.toml", "['driver']", "['state']");
    lib.run("release").exits(1).stderr_has("state, config or a secret");
}

#[test]
fn a_commit_that_another_instance_has_released_is_still_released_here() {
    let lib = Library::quick();
    lib.write("copy.toml", lib.read("config.toml").replace("\"state\"", "\"other-state\""));
    lib.release("");
    lib.change();
    assert_eq!(lib.json("release -c copy.toml")["version"], "1.0.0+1919-1");
    let report = lib.release("");
    assert_eq!(report["version"], "1.0.0+1920-1");
    lib.run("show 2").ok().stdout_has("Change a comment");
    // Neither instance counts the other's releases as changes.
    assert_eq!(lib.json("release -c copy.toml")["outcome"], "unchanged");
    assert_eq!(lib.json("release")["outcome"], "unchanged");
}

#[test]
fn a_higher_version_in_the_distribution_stops_the_release_and_init_writes_the_epoch() {
    // Debian has libnuma1 and libnuma-dev 2.0.
    let lib = Library::quick();
    lib.sh("sed -i s/project.tiny/project.numa/ config.toml");
    assert_stops_before_the_bump(&lib, "set `epoch = 1`");
    lib.set("project.numa.package", "epoch = 1");
    assert_eq!(lib.release("")["version"], "1:1.0.0+1918-1");

    // Here the names of the packages are only known after the build.
    let lib = Library::quick();
    lib.push("Rename the library", "sed -i s/libtiny/libnuma/g build.sh");
    lib.run("release")
        .exits(1)
        .stderr_has("the distribution has libnuma1")
        .stderr_has("`epoch = 1`");
    assert!(lib.tags().is_empty());

    for (version, has_epoch) in [("1.0.0", true), ("99.0.0", false)] {
        lib.write("lib/CMakeLists.txt", format!("project(numa VERSION {version})"));
        lib.sh("cd lib; rm -f config.toml; git add CMakeLists.txt; $DEBWRIGHT init");
        assert_eq!(lib.read("lib/config.toml").contains("\nepoch = 1"), has_epoch);
    }
}

#[test]
fn private_files_in_etc_keep_their_restrictive_modes() {
    let lib = Library::quick();
    lib.append(
        "lib/build.sh",
        "cd $DESTDIR; mkdir -p etc/tiny/keys usr/share/tiny; chmod 700 etc/tiny/keys
        for mode in 600 640 666 700; do install -m $mode /dev/null etc/tiny/$mode; done
        touch etc/tiny/keys/key; install -m 600 /dev/null usr/share/tiny/data\n",
    );
    lib.push("Install settings", "");
    lib.release("");
    let package = package_path(&lib, 1, "libtiny-common");
    let modes = lib.sh(&format!(
        "dpkg-deb -c {package} | awk '/^-/ && !/doc|lintian/ {{ print $1, $6 }}' | sort -k2"
    ));
    let expected = "-rw------- ./etc/tiny/600\n-rw-r----- ./etc/tiny/640\n-rw-r--r-- ./etc/tiny/666
-rwx------ ./etc/tiny/700\n-rw------- ./etc/tiny/keys/key\n-rw-r--r-- ./usr/share/tiny/data";
    assert_eq!(modes, expected);
}

#[test]
fn code_for_the_build_machines_processor_is_released_only_on_request() {
    let lib = Library::quick();
    lib.set("project.tiny.build", "env.CFLAGS = '-O2 -march=native'");
    assert_stops_before_the_bump(&lib, "build.allow_native");
    lib.edit("config.toml", " -march=native", "");

    // A program that is not installed may use `-march=native`.
    lib.push("Add a benchmark", "echo 'cc -march=native -c tiny.c -o benchmark.o' >>build.sh");
    lib.release("");

    lib.push("Tune the library", "sed -i 's/^cc $CFLAGS/$CC -march=native -s/' build.sh");
    for compiler in ["/usr/bin/gcc", "gcc -pipe -flto", "clang"] {
        lib.sh("sed -i /env.CC/d config.toml");
        lib.set("project.tiny.build", &format!("env.CC = '{compiler}'"));
        lib.run("release").exits(1).stderr_has("build.allow_native");
    }
    assert_eq!(lib.tags().len(), 1);
    lib.set("project.tiny.build", "allow_native = true");
    lib.set("project.tiny.verify", "abi = 'off'");
    lib.release("");
}

#[test]
fn a_library_that_needs_an_executable_stack_is_released_only_on_request() {
    let lib = Library::quick();
    lib.push("Add assembly", "echo '.text' >fast.s; sed -i 's/ tiny.c/ tiny.c fast.s/' build.sh");
    lib.run("release")
        .exits(1)
        .stderr_has("needs an executable stack")
        .stderr_has(".note.GNU-stack");
    lib.set("project.tiny.package", "allow_executable_stack = true");
    lib.release("");
}

#[test]
fn a_runpath_into_the_working_directory_stops_the_release() {
    for runpath in [".", "/usr/lib:", "lib"] {
        let lib = Library::quick();
        lib.push("Add a run path", &format!("sed -i 's|-fPIC|& -Wl,-rpath,{runpath}|' build.sh"));
        lib.run("release")
            .exits(1)
            .stderr_has("would load libraries from a user's working directory");
    }
}

#[test]
fn maintainer_scripts_lose_windows_line_endings_and_must_parse() {
    let lib = Library::new();
    lib.write(
        "lib/prerm",
        "\u{feff}#!/bin/sh\nset -e\r\nif true; then\r\n  echo removed\r\nfi\r\n",
    );
    lib.push("Add a script", "");
    lib.set("project.tiny.package", "scripts.prerm = 'prerm'");
    lib.release("");
    let package = package_path(&lib, 1, "libtiny1");
    assert_eq!(lib.sh(&format!("dpkg-deb -e {package} control; control/prerm remove")), "removed");

    lib.push("Break the script", "sed -i '$d' prerm");
    lib.run("release").exits(1).stderr_has("the prerm script of libtiny1 has a syntax error");
}

#[test]
fn a_program_whose_interpreter_clients_would_lack_stops_the_release() {
    let lib = Library::new();
    lib.append(
        "lib/build.sh",
        "echo '#!/usr/bin/nowhere' | install -D /dev/stdin $DESTDIR/usr/bin/tiny-info\n",
    );
    lib.push("Add a script", "");
    lib.run("release").exits(1).stderr_has("needs the interpreter /usr/bin/nowhere");
}

#[test]
fn packaging_and_the_depends_check_agree_on_who_provides_a_library() {
    // libnuma1's library is on the loader's search path. gcc's liblto_plugin.so is not.
    let lib = Library::new();
    lib.append(
        "lib/build.sh",
        "cc -shared -xc /dev/null -Wl,-soname,liblto_plugin.so -o stub.so
        cc -shared -fPIC -Wl,-soname,libtiny.so.1,--no-as-needed -o \
            $DESTDIR$LIBDIR/libtiny.so.1.0 tiny.c ./stub.so -lnuma\n",
    );
    lib.push("Link more", "");
    let hint = "add \"liblto_plugin.so\" to package.external";
    lib.run("release").exits(1).stderr_has(hint);

    lib.set(
        "project.tiny.package",
        "auto_depends = false\ndepends = ['libc6', 'not-on-this-machine']",
    );
    lib.run("release")
        .exits(1)
        .stderr_has(hint)
        .stderr_has("does not depend on libnuma1")
        .never_prints("depend on gcc");

    lib.edit(
        "config.toml",
        "depends = ['libc6'",
        "external = ['liblto_plugin.so']\ndepends = ['libnuma1', 'libc6'",
    );
    lib.release("");
}

#[test]
fn no_process_has_a_git_password_among_its_arguments() {
    let lib = Library::quick();
    let (_server, port) = httpd(&lib, Scheme::Http);
    lib.write("users", "bot:dummy:token/1\ndummy-lone-token:\n");
    // git writes the arguments of every program that it starts into this file.
    let traced = |arguments: &str| {
        let mut command = lib.debwright(arguments);
        command.env("GIT_TRACE", lib.path("trace"));
        command
    };
    lib.write(
        "commands/git",
        format!("#!/bin/sh\necho \"$*\" >>{:?}\nexec /usr/bin/git \"$@\"\n", lib.path("trace")),
    );
    lib.sh("chmod +x commands/git");
    lib.edit("config.toml", "\"lib.git\"", "{ file = 'url' }");
    for login in ["bot:dummy%3Atoken%2F1", "dummy-lone-token"] {
        let url = format!("http://{login}@127.0.0.1:{port}/git/lib.git");
        lib.write("url", &url);
        Ran::of(&mut traced("release --force")).ok();
        lib.sh(&format!("cd lib; rm -f config.toml; /usr/bin/git remote set-url origin {url}"));
        Ran::of(traced("init").current_dir(lib.path("lib"))).ok().stdout_has("each release pushes");
    }
    let trace = lib.read("trace");
    assert!(trace.contains("remote-http") && !trace.contains("dummy"), "{trace}");
}
