//! Real SSH and HTTPS servers on loopback.

use crate::support::{Background, Ran};
use std::net::TcpListener;

use crate::support::library::Library;
use crate::support::servers::{serve, sshd};

const ONLY_GIT: &str = r#"restrict,command="git-shell -c \"$SSH_ORIGINAL_COMMAND\"" "#;

#[test]
fn ssh_works_without_a_home_and_bad_keys_fail_in_sshs_words_without_a_prompt() {
    let lib = Library::new();
    let (_server, port) = sshd(&lib, ONLY_GIT);
    lib.edit(
        "config.toml",
        "\"lib.git\"",
        &format!("\"ssh://127.0.0.1:{port}{}\"", lib.path("lib.git").display()),
    );
    // On a terminal, where ssh would ask about an unknown host or for a password if it could.
    let release = |key: &str, known: &str| {
        lib.sh(&format!("echo \"[127.0.0.1]:{port} $(cat {known})\" >global_known_hosts"));
        let ssh = format!(
            "ssh -F none -i {0}/{key} -o IdentitiesOnly=yes -o IdentityAgent=none -o UserKnownHostsFile=/dev/null -o GlobalKnownHostsFile={0}/global_known_hosts",
            lib.path("").display()
        );
        let mut command = lib.command("script");
        Ran::of(
            command
                .args(["-qec", "$DEBWRIGHT release --force", "/dev/null"])
                .env_remove("HOME")
                .env("GIT_SSH_COMMAND", ssh),
        )
    };
    release("id", "/dev/null")
        .exits(1)
        .stdout_has("Host key verification failed")
        .never_prints("Are you sure");
    release("stranger", "host.pub")
        .exits(1)
        .stdout_has("Permission denied (publickey")
        .never_prints("password:");
    release("id", "host.pub").ok();
    release("id", "stranger.pub").exits(1).stdout_has("REMOTE HOST IDENTIFICATION HAS CHANGED");
    assert_eq!(lib.tags(), ["tiny/1.0.0+1918"]);
}

/// Git over HTTP with basic authentication, and over TLS with `tls`.
pub fn httpd(lib: &Library, tls: bool) -> (Background, u16) {
    lib.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>/dev/null; echo bot:dummy-token-1 >users");
    let top = lib.path("").display().to_string();
    let secure = format!(
        "ssl.engine = \"enable\"\nssl.pemfile = \"{top}/cert.pem\"\nssl.privkey = \"{top}/key.pem\"\n"
    );
    lib.write("httpd.conf", format!(
        r#"server.modules = ("mod_auth", "mod_authn_file", "mod_alias", "mod_setenv", "mod_cgi", "mod_openssl")
        server.bind = "127.0.0.1"
        server.port = env.PORT
        server.document-root = "{top}"
        alias.url = ("/git" => "/usr/lib/git-core/git-http-backend")
        cgi.assign = ("" => "")
        setenv.set-environment = ("GIT_PROJECT_ROOT" => "{top}", "GIT_HTTP_EXPORT_ALL" => "1")
        auth.backend = "plain"
        auth.backend.plain.userfile = "{top}/users"
        auth.require = ("/" => ("method" => "basic", "realm" => "git", "require" => "valid-user"))
        {}"#,
        if tls { &secure } else { "" }
    ));
    serve(lib, "exec /usr/sbin/lighttpd -D -f httpd.conf")
}

#[test]
fn https_works_with_a_token_that_is_never_shown_or_stored() {
    let lib = Library::new();
    let (_server, port) = httpd(&lib, true);
    lib.edit("config.toml", "\"lib.git\"", "{ file = \"url\" }");
    let release = |login: &str| {
        lib.write("url", format!("https://{login}127.0.0.1:{port}/git/lib.git\n"));
        lib.run("release --force").never_prints("dummy-token")
    };
    release("bot:dummy-token-1@").exits(1).stderr_has("certificate");
    lib.write(".gitconfig", format!("[http]\nsslCAInfo = {}\n", lib.path("cert.pem").display()));
    release("").exits(1).stderr_has("terminal prompts disabled");
    release("bot:dummy-token-2@").exits(1).stderr_has("Authentication failed");

    lib.write("part/file", "");
    lib.publish_directory("part");
    lib.push("Add a part", "git -c protocol.file.allow=always submodule -q add ../part.git part");
    lib.edit("config.toml", "run = [", "run = ['test -e part/file', '! grep -r dummy-[t]oken .', ");
    release("bot:dummy-token-1@").ok();
    lib.try_sh("grep -r dummy-token state").exits(1);

    lib.hook("pre-receive", "echo main is protected; exit 1");
    release("bot:dummy-token-1@").exits(1).stderr_has("remote: main is protected");
    lib.sh("rm lib.git/hooks/pre-receive");
    lib.push(
        "Point at this machine",
        &format!("git config -f .gitmodules submodule.part.url {}", lib.path("part.git").display()),
    );
    release("bot:dummy-token-1@").exits(1).stderr_has("transport 'file' not allowed");
    assert_eq!(lib.bumps().len(), 1);
}

#[test]
fn proxy_variables_send_us_where_they_send_git() {
    let lib = Library::new();
    let (_server, port) = httpd(&lib, false);
    let url = format!("http://bot:dummy-token-1@127.0.0.1:{port}/git/lib.git");
    lib.edit("config.toml", "lib.git", &url);
    let proxy = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.server_addr());
    std::thread::spawn(move || {
        proxy
            .incoming_requests()
            .for_each(|request| drop(request.respond(tiny_http::Response::empty(418))));
    });
    for (variables, direct) in [
        (format!("http_proxy={address}"), false),
        (format!("all_proxy={address}"), false),
        (format!("http_proxy={address} no_proxy=127.0.0.1"), true),
    ] {
        for call in [&format!("git ls-remote {url}"), "$DEBWRIGHT release --dry-run"] {
            let ran = lib.try_sh(&format!("{variables} {call}"));
            assert_eq!(
                (ran.code == Some(0), ran.stderr.contains("418")),
                (direct, !direct),
                "{ran}"
            );
        }
    }
}

#[test]
fn a_server_that_hangs_is_given_up_on() {
    let lib = Library::new();
    lib.set("project.tiny.source", "timeout = \"3s\"");
    lib.hook("pre-receive", "exec sleep 600");
    let report = lib.run("--json release").exits(1).stderr_has("timed out after 3s").json();
    assert_eq!(report["error"]["transient"], true);

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = lib.read("config.toml").replace("3s", "1s");
    for scheme in ["ssh", "https"] {
        lib.write(
            "config.toml",
            config.replace(
                "lib.git",
                &format!("{scheme}://{}/lib.git", silent.local_addr().unwrap()),
            ),
        );
        lib.run("release").exits(1).stderr_has("does not answer");
    }
    assert!(lib.bumps().is_empty());
}

#[test]
fn an_empty_remote_and_a_missing_branch_are_named() {
    let lib = Library::new();
    lib.git("branch -m main trunk");
    lib.run("release").exits(1).stderr_has("has no branch main; it has: trunk");
    lib.edit("config.toml", "branch = \"main\"", "");
    lib.run("release").ok().stderr_has("pushed to trunk");
    lib.sh("rm -r lib.git; git init -q --bare lib.git");
    lib.run("release").exits(1).stderr_has("is empty");
}

#[test]
fn a_force_pushed_branch_goes_on_with_a_higher_number() {
    let lib = Library::new();
    lib.release("");
    lib.sh("cd lib; echo >>tiny.c; git commit -qa --amend -m Rewritten; git push -qf");
    assert_eq!(lib.release("")["build"]["new"], 1919);
    assert_eq!(lib.git("log --format=%s main^"), "Rewritten");
}

#[test]
fn a_refused_tag_is_pushed_later_with_the_same_packages() {
    let lib = Library::new();
    lib.hook("update", "case $1 in refs/tags/*) echo tags are protected; exit 1; esac");
    let failed = lib.run("--json release").exits(1).stderr_has("tags are protected").json();
    lib.sh("rm lib.git/hooks/update; rm -r state/projects");
    assert_eq!(lib.release("")["packages"], failed["packages"]);
}

#[test]
fn a_refused_push_is_tried_again_with_what_was_asked_for() {
    let lib = Library::new();
    lib.release("");
    lib.hook("pre-receive", "exit 1");
    lib.run("release --force --build 2000").exits(1).stderr_has("will resume this run");
    lib.sh("rm lib.git/hooks/pre-receive");
    assert_eq!(lib.release("")["build"]["new"], 2000);
}

#[test]
fn lfs_content_is_packaged_and_never_its_pointer() {
    let lib = Library::new();
    lib.edit(
        "config.toml",
        "\"lib.git\"",
        &format!("\"file://{}\"", lib.path("lib.git").display()),
    );
    lib.push("Add data", &format!(
        r#"git remote set-url origin file://{}; git lfs install --local; git lfs track '*.bin'; echo real content >table.bin
        echo 'install -D table.bin "$DESTDIR$PREFIX/include/table.bin"' >>build.sh"#,
        lib.path("lib.git").display()
    ));
    assert!(lib.git("show main:table.bin").starts_with("version https://git-lfs"));
    lib.sh("mv lib.git/lfs away");
    lib.run("release").exits(1).stderr_has("LFS");
    assert!(lib.bumps().is_empty());
    lib.sh("rm -rf lib.git/lfs; mv away lib.git/lfs");
    lib.release("");
    assert_eq!(lib.sh("dpkg-deb --fsys-tarfile state/runs/2/packages/libtiny-dev_* | tar -xO ./usr/include/table.bin"), "real content");
}
