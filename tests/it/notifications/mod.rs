//! Events and their delivery to webhooks, chat services and mail servers.

mod chat;
mod delivery;
mod email;
pub mod receiver;
mod webhook;

use serde_json::Value;

use crate::support::Scratch;
use crate::support::library::Library;

/// Returns a library whose config has these endpoint tables, and links for `GPU` tickets.
fn library_with_endpoints(tables: &str) -> Library {
    let library = Library::new();
    library.set("project.tiny.notes.ticket_urls", "GPU = 'https://tickets.example.com/{number}'");
    library.append("config.toml", tables);
    library
}

/// Pushes a change with exactly these bytes as its message.
fn push_with_message(library: &Library, message: impl AsRef<[u8]>) {
    library.write("message", message);
    // `git commit` would recode bytes that are not UTF-8.
    library.sh(r#"cd lib; git pull -q; echo '// more' >>tiny.c; git add -A
        author=$(git var GIT_AUTHOR_IDENT); tree=$(git write-tree); parent=$(git rev-parse HEAD)
        printf 'tree %s\nparent %s\nauthor %s\ncommitter %s\n\n' $tree $parent "$author" "$author" |
            cat - ../message | git hash-object -t commit -w --stdin | xargs git reset -q
        git push -q"#);
}

/// Returns a directory whose config has these endpoint tables and no project.
fn with_endpoints(tables: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("config.toml", format!("state_dir = \"state\"\n{tables}"));
    scratch
}

/// Returns a directory with a new CA (`ca.pem`) and a certificate for loopback that the CA has
/// signed (`server.pem`, `server.key`).
fn with_certificate() -> Scratch {
    let directory = Scratch::new();
    directory.sh(
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        $new -subj /CN=ca -keyout ca.key -out ca.pem
        $new -subj /CN=server -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    directory
}

/// Returns one field of every delivery that `notify list` shows.
fn delivery_fields(scratch: &Scratch, field: &str) -> Vec<Value> {
    let list = scratch.json("notify list");
    list["deliveries"].as_array().unwrap().iter().map(|delivery| delivery[field].clone()).collect()
}
