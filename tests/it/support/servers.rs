//! Real servers on loopback.

use std::net::{TcpListener, TcpStream};

use super::library::Library;
use super::{Background, Scratch, becomes_true};

pub const MINIO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/minio/bin/minio");

/// Starts a server that can't be given port 0 on a port that was free a moment ago.
pub fn serve(lib: &Scratch, script: &str) -> (Background, u16) {
    for _ in 0..5 {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = lib.start_command(
            "server",
            lib.command("sh").args(["-ec", script]).env("PORT", port.to_string()),
        );
        let mut died = false;
        wait_for_server(lib, "server", || {
            died = server.0.try_wait().unwrap().is_some();
            died || TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        if !died {
            return (server, port);
        }
    }
    panic!("the server does not start:\n{}", log_of(lib, "server"));
}

/// Waits for a process that `start_command` has started under this name. If it never becomes ready,
/// the test fails with its log.
#[track_caller]
pub fn wait_for_server(scratch: &Scratch, name: &str, is_ready: impl FnMut() -> bool) {
    assert!(becomes_true(is_ready), "the {name} does not start:\n{}", log_of(scratch, name));
}

pub fn log_of(scratch: &Scratch, name: &str) -> String {
    scratch.read(&format!("{name}.out")) + &scratch.read(&format!("{name}.err"))
}

/// It lets in the key `id`, with these options of `authorized_keys`.
pub fn sshd(lib: &Library, options: &str) -> (Background, u16) {
    lib.sh("for key in host id stranger; do ssh-keygen -qt ed25519 -N '' -f $key; done; mkdir -p /run/sshd");
    lib.write("authorized", options.to_owned() + &lib.read("id.pub"));
    serve(
        lib,
        r#"exec /usr/sbin/sshd -D -e -f /dev/null -h "$PWD/host" -o ListenAddress=127.0.0.1:$PORT -o PidFile=none \
        -o AuthorizedKeysFile="$PWD/authorized" -o StrictModes=no -o PasswordAuthentication=yes"#,
    )
}
