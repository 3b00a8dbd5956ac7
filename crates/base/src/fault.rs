//! Named points at which a test can kill or hold the program. They exist only in debug
//! builds.

/// `DEBWRIGHT_KILL_AT=name` ends the process here with SIGKILL; `name:3` does so on the third
/// visit. `DEBWRIGHT_RUN_AT=name:script` runs a shell script here first.
#[cfg(debug_assertions)]
pub fn point(name: &str) {
    use std::sync::atomic::{AtomicU32, Ordering};
    static VISITS: AtomicU32 = AtomicU32::new(0);

    let setting = |variable| {
        let value = std::env::var(variable).ok()?;
        let (point, argument) = value.split_once(':').unwrap_or((&value, "1"));
        (point == name).then(|| argument.to_owned())
    };
    if let Some(script) = setting("DEBWRIGHT_RUN_AT") {
        let status = std::process::Command::new("sh").args(["-ec", &script]).status();
        assert!(status.is_ok_and(|s| s.success()), "the script at {name} failed");
    }
    if let Some(visit) = setting("DEBWRIGHT_KILL_AT")
        && visit.parse() == Ok(VISITS.fetch_add(1, Ordering::SeqCst) + 1)
    {
        let _ = nix::sys::signal::raise(nix::sys::signal::SIGKILL);
    }
}

#[cfg(not(debug_assertions))]
pub fn point(_name: &str) {}
