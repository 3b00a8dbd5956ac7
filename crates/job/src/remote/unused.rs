//! Pruning caches by age. A file's age is that of its last use, and a directory's that of its last
//! change. A directory that someone has locked stays.

use std::fs::{File, FileTimes};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use debwright_base::fs;

/// Longer than a weekly schedule's gap, and shorter than the month after which systemd begins to
/// remove single files from /var/tmp.
pub const LONG: Duration = Duration::from_secs(14 * 24 * 3600);

/// Set by hand, since many file systems do not note reading.
pub fn mark_as_used(file: &Path) -> io::Result<()> {
    File::open(file)?.set_times(FileTimes::new().set_accessed(SystemTime::now()))
}

pub fn age(path: &Path) -> Option<Duration> {
    let metadata = path.symlink_metadata().ok()?;
    let time = if metadata.is_dir() { metadata.modified() } else { metadata.accessed() };
    time.ok()?.elapsed().ok()
}

/// Removes what is older than `limit` in a directory. What cannot be removed now is left for later.
pub fn remove(directory: &Path, limit: Duration) {
    for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
        let path = entry.path();
        if age(&path).is_none_or(|age| age < limit) {
            continue;
        }
        if !path.is_dir() {
            let _ = std::fs::remove_file(path);
        } else if let Ok(lock) = File::open(&path)
            && lock.try_lock().is_ok()
        {
            // A kill must leave no half of it under its name.
            let gone = directory.join(format!("{}{:x}", fs::TEMP_PREFIX, rand::random::<u64>()));
            let _ = std::fs::rename(&path, &gone).map(|()| fs::remove_tree(&gone));
        }
    }
}
