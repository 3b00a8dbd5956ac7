//! Real servers on loopback.

use std::net::{TcpListener, TcpStream};

use super::library::Library;
use super::{Background, Scratch, becomes_true};

pub const MINIO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/minio/bin/minio");

/// Starts a server that cannot bind port 0. The script gets a free port as `$PORT`. Another process
/// may take that port first, so a server that exits is started again with a new port.
pub fn serve(scratch: &Scratch, script: &str) -> (Background, u16) {
    for _ in 0..5 {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = scratch.start_command(
            "server",
            scratch.command("sh").args(["-ec", script]).env("PORT", port.to_string()),
        );
        let mut has_exited = false;
        wait_for_server(scratch, "server", || {
            has_exited = server.0.try_wait().unwrap().is_some();
            has_exited || TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        if !has_exited {
            return (server, port);
        }
    }
    panic!("the server does not start:\n{}", log_of(scratch, "server"));
}

/// Waits for a process that `start_command` has started under this name. If the process never
/// becomes ready, the test fails with its log.
#[track_caller]
pub fn wait_for_server(scratch: &Scratch, name: &str, is_ready: impl FnMut() -> bool) {
    assert!(becomes_true(is_ready), "the {name} does not start:\n{}", log_of(scratch, name));
}

/// Returns the output of a process that `start_command` has started under this name.
pub fn log_of(scratch: &Scratch, name: &str) -> String {
    scratch.read(&format!("{name}.out")) + &scratch.read(&format!("{name}.err"))
}

/// Starts an SSH server that accepts the key `id`, with these `authorized_keys` options.
pub fn sshd(library: &Library, options: &str) -> (Background, u16) {
    library.sh("for key in host id stranger; do ssh-keygen -qt ed25519 -N '' -f $key; done
        mkdir -p /run/sshd");
    library.write("authorized", options.to_owned() + &library.read("id.pub"));
    serve(
        library,
        r#"exec /usr/sbin/sshd -D -e -f /dev/null -h "$PWD/host" \
        -o ListenAddress=127.0.0.1:$PORT -o PidFile=none \
        -o AuthorizedKeysFile="$PWD/authorized" -o StrictModes=no -o PasswordAuthentication=yes"#,
    )
}
