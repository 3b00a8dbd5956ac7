//! Remotes that refuse, hang or change, including real SSH and HTTPS servers on loopback.

use std::net::TcpListener;

use crate::support::library::Library;
use crate::support::servers::{serve, sshd};
use crate::support::{Background, Ran};

/// The options in `authorized_keys` that restrict a key to git.
const ONLY_GIT: &str = r#"restrict,command="git-shell -c \"$SSH_ORIGINAL_COMMAND\"" "#;

#[test]
fn ssh_works_without_a_home_and_bad_keys_fail_with_sshs_message_and_no_prompt() {
    let library = Library::new();
    let (_server, port) = sshd(&library, ONLY_GIT);
    library.edit(
        "config.toml",
        "\"lib.git\"",
        &format!("\"ssh://127.0.0.1:{port}{}\"", library.path("lib.git").display()),
    );
    // `script` gives the release a terminal, on which ssh could ask about an unknown host or for a
    // password.
    let release = |key: &str, host_key: &str| {
        library.sh(&format!("echo \"[127.0.0.1]:{port} $(cat {host_key})\" >global_known_hosts"));
        let ssh = format!(
            "ssh -F none -i {0}/{key} -o IdentitiesOnly=yes -o IdentityAgent=none \
             -o UserKnownHostsFile=/dev/null -o GlobalKnownHostsFile={0}/global_known_hosts",
            library.path("").display()
        );
        let mut command = library.command("script");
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
    assert_eq!(library.tags(), ["tiny/1.0.0+1918"]);
}

#[derive(PartialEq)]
pub enum Scheme {
    Http,
    Https,
}

/// Serves the remote with basic authentication. Returns the server and its port.
pub fn httpd(library: &Library, scheme: Scheme) -> (Background, u16) {
    library.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
            -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
            -keyout key.pem -out cert.pem 2>/dev/null
        echo bot:dummy-token-1 >users");

    let root = library.path("").display().to_string();
    let tls_settings = format!(
        "ssl.engine = \"enable\"\nssl.pemfile = \"{root}/cert.pem\"\n\
         ssl.privkey = \"{root}/key.pem\"\n"
    );
    library.write(
        "httpd.conf",
        format!(
            r#"server.modules = ("mod_auth", "mod_authn_file", "mod_alias",
                             "mod_setenv", "mod_cgi", "mod_openssl")
        server.bind = "127.0.0.1"
        server.port = env.PORT
        server.document-root = "{root}"
        alias.url = ("/git" => "/usr/lib/git-core/git-http-backend")
        cgi.assign = ("" => "")
        setenv.set-environment = ("GIT_PROJECT_ROOT" => "{root}", "GIT_HTTP_EXPORT_ALL" => "1")
        auth.backend = "plain"
        auth.backend.plain.userfile = "{root}/users"
        auth.require = ("/" => ("method" => "basic", "realm" => "git", "require" => "valid-user"))
        {}"#,
            if scheme == Scheme::Https { &tls_settings } else { "" }
        ),
    );
    serve(library, "exec /usr/sbin/lighttpd -D -f httpd.conf")
}

#[test]
fn https_works_with_a_token_that_is_never_shown_or_stored() {
    let library = Library::new();
    let (_server, port) = httpd(&library, Scheme::Https);
    library.edit("config.toml", "\"lib.git\"", "{ file = \"url\" }");
    let release = |login: &str| {
        library.write("url", format!("https://{login}127.0.0.1:{port}/git/lib.git\n"));
        library.run("release --force").never_prints("dummy-token")
    };
    release("bot:dummy-token-1@").exits(1).stderr_has("certificate");
    library.write(
        ".gitconfig",
        format!("[http]\nsslCAInfo = {}\n", library.path("cert.pem").display()),
    );
    release("").exits(1).stderr_has("terminal prompts disabled");
    release("bot:dummy-token-2@").exits(1).stderr_has("Authentication failed");

    library.write("part/file", "");
    library.publish_directory("part");
    library
        .push("Add a part", "git -c protocol.file.allow=always submodule -q add ../part.git part");
    library.edit(
        "config.toml",
        "run = [",
        "run = ['test -e part/file', '! grep -r dummy-[t]oken .', ",
    );
    release("bot:dummy-token-1@").ok();
    library.try_sh("grep -r dummy-token state").exits(1);

    library.hook("pre-receive", "echo main is protected; exit 1");
    release("bot:dummy-token-1@").exits(1).stderr_has("remote: main is protected");
    library.sh("rm lib.git/hooks/pre-receive");
    library.push(
        "Point at this machine",
        &format!(
            "git config -f .gitmodules submodule.part.url {}",
            library.path("part.git").display()
        ),
    );
    release("bot:dummy-token-1@").exits(1).stderr_has("transport 'file' not allowed");
    assert_eq!(library.bumps().len(), 1);
}

#[derive(PartialEq)]
enum Route {
    Direct,
    Proxy,
}

#[test]
fn proxy_variables_have_the_same_effect_as_on_git() {
    let library = Library::new();
    let (_server, port) = httpd(&library, Scheme::Http);
    let url = format!("http://bot:dummy-token-1@127.0.0.1:{port}/git/lib.git");
    library.edit("config.toml", "lib.git", &url);
    let proxy = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.server_addr());
    std::thread::spawn(move || {
        for request in proxy.incoming_requests() {
            let _ = request.respond(tiny_http::Response::empty(418));
        }
    });

    for (variables, route) in [
        (format!("http_proxy={address}"), Route::Proxy),
        (format!("all_proxy={address}"), Route::Proxy),
        (format!("http_proxy={address} no_proxy=127.0.0.1"), Route::Direct),
    ] {
        for command in [&format!("git ls-remote {url}"), "$DEBWRIGHT release --dry-run"] {
            let ran = library.try_sh(&format!("{variables} {command}"));
            // The proxy refuses every request with the status 418.
            assert_eq!(ran.code == Some(0), route == Route::Direct, "{ran}");
            assert_eq!(ran.stderr.contains("418"), route == Route::Proxy, "{ran}");
        }
    }
}

#[test]
fn a_server_that_hangs_causes_a_timeout() {
    let library = Library::new();
    library.set("project.tiny.source", "timeout = \"3s\"");
    library.hook("pre-receive", "exec sleep 600");
    let report = library.run("--json release").exits(1).stderr_has("timed out after 3s").json();
    assert_eq!(report["error"]["transient"], true);

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = library.read("config.toml").replace("3s", "1s");
    for scheme in ["ssh", "https"] {
        let url = format!("{scheme}://{}/lib.git", silent.local_addr().unwrap());
        library.write("config.toml", config.replace("lib.git", &url));
        library.run("release").exits(1).stderr_has("does not answer");
    }
    assert!(library.bumps().is_empty());
}

#[test]
fn an_empty_remote_and_a_missing_branch_are_named() {
    let library = Library::new();
    library.git("branch -m main trunk");
    library.run("release").exits(1).stderr_has("has no branch main; it has: trunk");
    library.edit("config.toml", "branch = \"main\"", "");
    library.run("release").ok().stderr_has("pushed to trunk");
    library.sh("rm -r lib.git; git init -q --bare lib.git");
    library.run("release").exits(1).stderr_has("is empty");
}

#[test]
fn a_force_pushed_branch_continues_with_a_higher_number() {
    let library = Library::new();
    library.release("");
    library.sh("cd lib; echo >>tiny.c; git commit -qa --amend -m Rewritten; git push -qf");
    assert_eq!(library.release("")["build"]["new"], 1919);
    assert_eq!(library.git("log --format=%s main^"), "Rewritten");
}

#[test]
fn a_refused_tag_is_pushed_later_with_the_same_packages() {
    let library = Library::new();
    library.hook("update", "case $1 in refs/tags/*) echo tags are protected; exit 1; esac");
    let failed = library.run("--json release").exits(1).stderr_has("tags are protected").json();
    library.sh("rm lib.git/hooks/update; rm -r state/projects");
    assert_eq!(library.release("")["packages"], failed["packages"]);
}

#[test]
fn a_refused_push_is_retried_with_the_original_options() {
    let library = Library::new();
    library.release("");
    library.hook("pre-receive", "exit 1");
    library.run("release --force --build 2000").exits(1).stderr_has("will resume this run");
    library.sh("rm lib.git/hooks/pre-receive");
    assert_eq!(library.release("")["build"]["new"], 2000);
}

#[test]
fn lfs_content_is_packaged_and_never_its_pointer() {
    let library = Library::new();
    let url = format!("file://{}", library.path("lib.git").display());
    library.edit("config.toml", "\"lib.git\"", &format!("\"{url}\""));
    let add_data = format!(
        r#"git remote set-url origin {url}; git lfs install --local; git lfs track '*.bin'
        echo real content >table.bin
        echo 'install -D table.bin "$DESTDIR$PREFIX/include/table.bin"' >>build.sh"#
    );
    library.push("Add data", &add_data);
    assert!(library.git("show main:table.bin").starts_with("version https://git-lfs"));

    library.sh("mv lib.git/lfs away");
    library.run("release").exits(1).stderr_has("LFS");
    assert!(library.bumps().is_empty());

    library.sh("rm -rf lib.git/lfs; mv away lib.git/lfs");
    library.release("");
    let packaged = library.sh("dpkg-deb --fsys-tarfile state/runs/2/packages/libtiny-dev_* |
            tar -xO ./usr/include/table.bin");
    assert_eq!(packaged, "real content");
}
