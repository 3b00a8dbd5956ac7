//! How much memory this process and its children may use.

use std::fs;
use std::path::Path;

use itertools::Itertools;

/// Returns the memory limit in bytes: the machine's total memory, or a lower cgroup limit.
pub fn limit() -> u64 {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let total_kib: Option<u64> =
        read("/proc/meminfo").split_whitespace().nth(1).and_then(|kib| kib.parse().ok());
    let machine_limit = total_kib.map_or(u64::MAX, |kib| kib * 1024);
    let cgroup_limit = cgroup_memory(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup"));
    cgroup_limit.unwrap_or(u64::MAX).min(machine_limit)
}

/// Returns the lowest memory limit of the process's cgroup and its ancestors, for cgroup version 1
/// or 2. `membership` is the content of `/proc/self/cgroup`.
fn cgroup_memory(mount: &Path, membership: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for line in membership.lines() {
        let Some((_, controller, group)) = line.splitn(3, ':').collect_tuple() else { continue };
        let files: &[&str] = match controller {
            // Version 2 has a single hierarchy, and names no controller.
            "" => &["memory.max", "memory.high"],
            "memory" => &["memory.limit_in_bytes"],
            _ => continue,
        };
        for ancestor in Path::new(group.trim_start_matches('/')).ancestors() {
            let directory = mount.join(controller).join(ancestor);
            limits.extend(files.iter().filter_map(|file| read_number(&directory.join(file))));
        }
    }
    limits.into_iter().min()
}

fn read_number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_a_cgroup_and_its_ancestors_applies() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/b/memory.high", "900\n"),
            ("a/memory.max", "500\n"),
            ("memory/c/memory.limit_in_bytes", "300\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        assert_eq!(cgroup_memory(mount.path(), "0::/a/b\n"), Some(500));
        assert_eq!(cgroup_memory(mount.path(), "5:cpu:/a\n4:memory:/c/d\n0::/\n"), Some(300));
        assert_eq!(cgroup_memory(mount.path(), "0::/\n"), None);
    }
}
