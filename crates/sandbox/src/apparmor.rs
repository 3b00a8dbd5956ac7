//! Detects AppArmor's restriction of user namespaces.
//!
//! On Ubuntu 24.04 and later, AppArmor can remove all capabilities from new user namespaces. The
//! programs that fail as a result report only "Operation not permitted", so debwright's messages
//! name the cause.

use nix::unistd::geteuid;

const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// Returns advice for a user namespace that does not work, if AppArmor is the likely cause.
pub fn namespace_advice() -> Option<&'static str> {
    let is_restricted = std::fs::read_to_string(RESTRICTION).is_ok_and(|value| value.trim() == "1");
    (is_restricted && !geteuid().is_root()).then_some(
        "AppArmor restricts user namespaces on this machine; give debwright an AppArmor profile \
         with `userns`, or set the sysctl kernel.apparmor_restrict_unprivileged_userns to 0",
    )
}
