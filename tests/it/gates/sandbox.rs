//! What a build can and cannot reach. Every key, file and listener here belongs to the test.

use std::net::TcpListener;

use super::*;

/// Makes the build and the smoke tests fail unless each of these bash lines succeeds. In these
/// lines, `refused COMMAND` succeeds if the command fails.
fn require_in_sandbox(tiny: &Tiny, lines: &str) {
    let lines = format!(
        "refused() {{ if (eval \"$1\") 2>/dev/null; then echo \"allowed: $1\"; exit 1; fi; }}\n\
         {lines}\n"
    );
    tiny.write("lib/expect.sh", &lines);
    tiny.append(
        "lib/build.sh",
        "bash -eu expect.sh; install -D -t $DESTDIR/usr/share/tiny expect.sh\n",
    );
    tiny.set("verify", "run = ['bash -eu /usr/share/tiny/expect.sh']");
}

/// Returns a listener on the loopback interface, and a bash command that connects to it.
fn start_listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let connect = format!(": >/dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    (listener, connect)
}

fn assert_confined(tiny: &Tiny, release: impl Fn(&Tiny) -> Ran) {
    let (listener, connect) = start_listener();
    let directory = tiny.path("").display().to_string();
    tiny.write("dummy.key", "dummy-key");
    tiny.sh("mkdir -m 777 outside; chmod 644 dummy.key");
    require_in_sandbox(
        tiny,
        &format!(
            "refused 'cat {directory}/dummy.key'; refused 'cat {directory}/config.toml'
             refused 'ls {directory}/state'
             refused 'touch {directory}/outside/file'; refused '{connect}'
             refused 'grep -qs DEBWRIGHT=/ /proc/*/environ'; refused '[ -v DEBWRIGHT ]'
             grep -q '^CapEff:\\s*0*$' /proc/self/status"
        ),
    );
    tiny.append(
        "lib/build.sh",
        "for directory in / /usr /usr/lib /etc; do [ ! -w $directory ]; done\n",
    );
    assert_all(&release(tiny).ok().json(), "passed", &["smoke"]);
    assert!(listener.accept().is_err());
    assert_eq!(tiny.sh("ls outside"), "");
}

fn release_as_superuser(tiny: &Tiny) -> Ran {
    tiny.push();
    tiny.run("--json release")
}

#[test]
fn builds_and_smoke_tests_are_confined_on_the_host() {
    assert_confined(&Tiny::new(), release_as_superuser);
}

#[test]
fn builds_and_smoke_tests_are_confined_for_an_ordinary_user() {
    assert_confined(&Tiny::new(), |tiny| tiny.release_as_nobody(""));
}

#[test]
fn builds_and_smoke_tests_are_confined_in_a_root() {
    assert_confined(&Tiny::in_bookworm_root(), release_as_superuser);
}

#[test]
fn a_read_only_path_shows_all_but_state_config_and_secrets() {
    for tiny in [Tiny::new(), Tiny::in_bookworm_root()] {
        let directory = tiny.path("").display().to_string();
        tiny.write("toolchain/flags", "-O2");
        tiny.write("toolchain/dummy.secret", "dummy-secret");
        tiny.write(".ssh/id", "dummy-key");
        tiny.set("build", "read_only = [\".\"]\nenv.TOKEN = { file = \"toolchain/dummy.secret\" }");
        require_in_sandbox(
            &tiny,
            &format!(
                "cd {directory}; grep -q O2 toolchain/flags; refused 'touch toolchain/flags'
                 refused 'grep dummy toolchain/dummy.secret'; refused 'grep tiny config.toml'
                 refused 'cat .ssh/id'; [ -z \"$(ls -A state)\" ]"
            ),
        );
        tiny.append(
            "lib/build.sh",
            "[ $TOKEN = dummy-secret ]
            if grep -q dummy-[s]ecret /proc/*/cmdline; then exit 1; fi\n",
        );
        assert_all(&tiny.release(), "passed", &["smoke"]);
    }
}

#[test]
fn an_invalid_read_only_path_is_an_error_and_does_not_disable_the_sandbox() {
    for (path, reason) in
        [("nowhere", "cannot be read"), ("state", "state, config or a secret"), ("/", "its own")]
    {
        let tiny = Tiny::new();
        tiny.set("build", &format!("read_only = [{path:?}]"));
        let ran = tiny.run("release").stderr_has("read_only").stderr_has(reason);
        assert_ne!(ran.code, Some(0));
    }
}

#[test]
fn the_network_is_available_on_request_and_the_cache_persists() {
    for tiny in [Tiny::new(), Tiny::in_bookworm_root()] {
        let (listener, connect) = start_listener();
        tiny.set("build", "network = true");
        tiny.append(
            "lib/build.sh",
            &format!("bash -c '{connect}'; getent hosts localhost; echo built >>/cache/count\n"),
        );
        tiny.release();
        tiny.release();
        assert!(listener.accept().is_ok());
        assert_eq!(tiny.read("state/projects/tiny/cache/count"), "built\nbuilt\n");
    }
}

#[test]
fn hooks_and_links_that_a_build_leaves_are_never_run_or_followed() {
    let tiny = Tiny::new();
    tiny.write("dummy.key", "dummy-key");
    tiny.append(
        "lib/build.sh",
        &format!(
            r#"printf '#!/bin/sh\ntouch {0}/ran\n' >hook; chmod +x hook; mkdir -p .git/hooks
            for name in pre-push post-checkout reference-transaction; do
                cp hook .git/hooks/$name
            done
            printf '[core]\nfsmonitor = "touch {0}/ran"\n' >>.git/config
            mkdir -p $DESTDIR/usr/share/tiny; ln -s {0}/dummy.key {0} $DESTDIR/usr/share/tiny
            "#,
            tiny.path("").display()
        ),
    );
    tiny.release();
    tiny.release();
    assert!(!tiny.path("ran").exists());
    let contents =
        tiny.sh("find state/apt -name '*.deb' -exec dpkg-deb --fsys-tarfile {} ';' | strings");
    assert!(contents.contains("dummy.key") && !contents.contains("dummy-key"));
    assert_eq!(tiny.read("dummy.key"), "dummy-key");
}

#[test]
fn where_bubblewrap_cannot_work_only_an_explicit_setting_lets_a_build_run() {
    let release_without_bubblewrap = |tiny: &Tiny| {
        tiny.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces today' >&2; exit 1\n");
        tiny.sh("chmod +x bin/bwrap");
        let mut command = tiny.debwright("release");
        command.env("PATH", format!("{}:/usr/bin", tiny.path("bin").display()));
        command
    };
    let tiny = Tiny::new();
    let refused = Ran::of(&mut release_without_bubblewrap(&tiny)).exits(1);
    refused.stderr_has("project.tiny.build.sandbox = false").stderr_has("no namespaces today");
    assert!(tiny.bumps().is_empty());

    let mut demo = tiny.debwright("demo");
    Ran::of(demo.env("PATH", format!("{}:/usr/bin", tiny.path("bin").display())))
        .ok()
        .stderr_has("not sandboxed");

    tiny.set("build", "sandbox = false");
    Ran::of(&mut release_without_bubblewrap(&tiny))
        .ok()
        .stderr_has("without a sandbox")
        .never_prints("from the cache");

    let tiny = Tiny::in_bookworm_root();
    Ran::of(&mut release_without_bubblewrap(&tiny)).exits(1).stderr_has("root] needs the sandbox");
    tiny.set("build", "sandbox = false");
    tiny.run("release")
        .exits(1)
        .stderr_has("a build in a root or a distribution needs the sandbox");
}

#[test]
fn smoke_tests_find_driver_libraries_on_the_test_machine() {
    for tiny in [Tiny::new(), Tiny::in_bookworm_root()] {
        let compile_driver = "echo 'int driver_answer(void) { return 42; }' |
            cc -xc - -shared -fPIC -Wl,-soname,libdriver.so.1";
        tiny.sh(&format!("mkdir -p driver/lib64; {compile_driver} -o driver/lib64/libdriver.so.1"));
        tiny.append(
            "lib/tiny.c",
            "int driver_answer(void); int tiny_ask(void) { return driver_answer(); }\n",
        );
        tiny.edit(
            "lib/build.sh",
            "cc -g",
            &format!("{} -o stub.so\ncc -g", compile_driver.replace("42", "0")),
        );
        tiny.edit("lib/build.sh", " tiny.c", " tiny.c ./stub.so");
        tiny.append("lib/build.sh", &format!("test ! -e {}\n", tiny.path("driver").display()));
        tiny.set("package", "external = ['libdriver.so.1']");
        let program = "int tiny_ask(void); int main(void) { return tiny_ask() != 42; }";
        tiny.set("verify", &format!("run = [\"echo '{program}' >t.c; cc t.c -ltiny; ./a.out\"]"));
        assert_check(&tiny.rejected_release(), "smoke", "failed", &["libdriver.so.1"]);
        tiny.set("verify", "read_only = ['driver']");
        assert_all(&tiny.release(), "passed", &["depends", "load", "smoke"]);
    }
}
