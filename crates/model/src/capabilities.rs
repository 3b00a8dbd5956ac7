//! Linux file capabilities, in the syntax of `setcap`.

use debwright_base::checked_string;

/// The capabilities without their prefix `cap_`, in the order of the kernel's numbers.
const NAMES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap \
    linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module \
    sys_rawio sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time \
    sys_tty_config mknod lease audit_write audit_control setfcap mac_override mac_admin syslog \
    wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore";

checked_string!(
    /// The capabilities of one file, such as `cap_net_raw,cap_sys_nice+ep`.
    Capabilities,
    |text| {
        if !text.is_empty() && text.to_lowercase().split(' ').all(is_clause) {
            return Ok(());
        }
        Err(format!("{text:?} is not a list of capabilities, such as \"cap_sys_nice+ep\""))
    }
);

/// Whether the text has capability names, followed by an operator and flags.
fn is_clause(clause: &str) -> bool {
    let Some(operator) = clause.find(['=', '+', '-']) else { return false };
    let (names, flags) = clause.split_at(operator);
    let is_known = |name: &str| {
        name == "all"
            || name.parse::<u8>().is_ok_and(|number| number < 64)
            || NAMES.split(' ').any(|known| name.strip_prefix("cap_") == Some(known))
    };
    (names.is_empty() || names.split(',').all(is_known))
        && flags.ends_with(['e', 'i', 'p'])
        && flags.chars().all(|flag| "=+-eip".contains(flag))
}

impl Capabilities {
    /// Decodes the extended attribute `security.capability`. Returns `None` if it grants nothing.
    pub fn from_attribute(attribute: &[u8]) -> Option<Self> {
        // The first word has the effective flag. Two words follow for each 32 capabilities: the
        // permitted set and the inheritable set.
        let words: Vec<u32> =
            attribute.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let effective = if words.first()? & 1 == 1 { "e" } else { "" };
        let mut clauses = Vec::new();
        for (offset, flag) in [(1, 'p'), (2, 'i')] {
            for number in 0..64 {
                let word = words.get(offset + 2 * (number / 32)).copied().unwrap_or(0);
                if word >> (number % 32) & 1 == 1 {
                    let name = NAMES.split(' ').nth(number).map(|name| format!("cap_{name}"));
                    let name = name.unwrap_or_else(|| number.to_string());
                    clauses.push(format!("{name}+{effective}{flag}"));
                }
            }
        }
        clauses.join(" ").parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_syntax_of_setcap_is_accepted() {
        for text in ["cap_sys_nice+ep", "CAP_NET_RAW,cap_bpf=eip", "=ep cap_chown-e"] {
            assert!(text.parse::<Capabilities>().is_ok(), "{text}");
        }
        for text in ["", "cap_sys_nice", "cap_nice+ep", "cap_chown+", "cap_chown+ep; reboot"] {
            assert!(text.parse::<Capabilities>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_attribute_is_decoded() {
        let words: [u32; 5] = [0x0200_0001, 1 << 23, 0, 1 << 7, 0];
        let decoded = Capabilities::from_attribute(words.map(u32::to_le_bytes).as_flattened());
        assert_eq!(decoded.unwrap().as_str(), "cap_sys_nice+ep cap_bpf+ep");
    }
}
