//! How much memory this process and its children may use.

use std::path::Path;

/// In bytes: the machine's, or less in a cgroup.
pub fn limit() -> u64 {
    let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
    let machine = read("/proc/meminfo").split_whitespace().nth(1).and_then(|kib| kib.parse().ok());
    let group = cgroup_memory(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup"));
    group.unwrap_or(u64::MAX).min(machine.map_or(u64::MAX, |kib: u64| kib * 1024))
}

/// The lowest memory limit of the process's cgroup and those above it, in either cgroup version.
fn cgroup_memory(mount: &Path, membership: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for line in membership.lines() {
        let (directory, files, group): (_, &[&str], _) =
            match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", group] => ("", &["memory.max", "memory.high"], group),
                [_, "memory", group] => ("memory", &["memory.limit_in_bytes"], group),
                _ => continue,
            };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let read =
                |file| std::fs::read_to_string(mount.join(directory).join(group).join(file)).ok();
            limits.extend(files.iter().filter_map(|file| read(file)?.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_memory_limit_on_the_way_up_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/b/memory.high", "900\n"),
            ("a/memory.max", "500\n"),
            ("memory/c/memory.limit_in_bytes", "300\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        assert_eq!(cgroup_memory(mount.path(), "0::/a/b\n"), Some(500));
        assert_eq!(cgroup_memory(mount.path(), "5:cpu:/a\n4:memory:/c/d\n0::/\n"), Some(300));
        assert_eq!(cgroup_memory(mount.path(), "0::/\n"), None);
    }
}
