//! Named points at which a test can kill or pause the program. They exist only in debug builds.

/// Marks a fault point.
///
/// `DEBWRIGHT_KILL_AT=name` kills the process here with SIGKILL, and `name:3` does so on the third
/// visit. `DEBWRIGHT_RUN_AT=name:script` first runs a shell script here.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::process::Command;
    use std::sync::atomic::{AtomicU32, Ordering};

    use nix::sys::signal::{SIGKILL, raise};

    static VISITS: AtomicU32 = AtomicU32::new(0);

    let setting = |variable| {
        let value = std::env::var(variable).ok()?;
        let (point, argument) = value.split_once(':').unwrap_or((&value, "1"));
        (point == name).then(|| argument.to_owned())
    };
    if let Some(script) = setting("DEBWRIGHT_RUN_AT") {
        let status = Command::new("sh").args(["-ec", &script]).status();
        assert!(status.is_ok_and(|status| status.success()), "the script at {name} failed");
    }
    if let Some(visit) = setting("DEBWRIGHT_KILL_AT")
        && visit.parse() == Ok(VISITS.fetch_add(1, Ordering::SeqCst) + 1)
    {
        let _ = raise(SIGKILL);
    }
}

/// Does nothing in release builds.
#[cfg(not(debug_assertions))]
pub fn point(_name: &str) {}
