//! Events, and their delivery.

mod chat;
mod delivery;
mod email;
pub mod receiver;
mod webhook;

use serde_json::Value;

use crate::support::Scratch;
use crate::support::library::Library;

/// A library to release, with these endpoints and links for `GPU` tickets.
fn project(tables: &str) -> Library {
    let library = Library::new();
    library.set("project.tiny.notes.ticket_urls", "GPU = 'https://tickets.example.com/{number}'");
    library.append("config.toml", tables);
    library
}

/// Pushes a change with exactly these bytes as its message.
fn commit(library: &Library, message: impl AsRef<[u8]>) {
    library.write("message", message);
    // `git commit` would recode bytes that are not UTF-8.
    library.sh(
        r#"cd lib; git pull -q; echo '// more' >>tiny.c; git add -A; who=$(git var GIT_AUTHOR_IDENT)
        printf 'tree %s\nparent %s\nauthor %s\ncommitter %s\n\n' $(git write-tree) $(git rev-parse HEAD) "$who" "$who" |
            cat - ../message | git hash-object -t commit -w --stdin | xargs git reset -q; git push -q"#,
    );
}

/// A config that has only these endpoints.
fn with_endpoints(tables: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("config.toml", format!("state_dir = \"state\"\n{tables}"));
    scratch
}

/// A directory with a new CA (`ca.pem`) and its certificate for loopback (`server.pem`, `server.key`).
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

/// One field of every delivery that `notify list` shows.
fn listed(scratch: &Scratch, field: &str) -> Vec<Value> {
    let list = scratch.json("notify list");
    list["deliveries"].as_array().unwrap().iter().map(|delivery| delivery[field].clone()).collect()
}
