//! Prunes caches by age. A file's age counts from its last use, and a directory's age from its last
//! change. A locked directory is never removed.

use std::fs::{File, FileTimes};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use debwright_base::fs;

/// How long an unused entry is kept. This is longer than the gap in a weekly schedule, and shorter
/// than the month after which systemd starts to remove individual files from /var/tmp.
pub(crate) const RETENTION: Duration = Duration::from_secs(14 * 24 * 3600);

/// Sets a file's access time explicitly, because many file systems do not update it on reading.
pub(crate) fn mark_as_used(file: &Path) -> io::Result<()> {
    File::open(file)?.set_times(FileTimes::new().set_accessed(SystemTime::now()))
}

/// Returns the time since an entry was last used, or `None` if that is unknown.
pub(crate) fn age(path: &Path) -> Option<Duration> {
    let metadata = path.symlink_metadata().ok()?;
    let time = if metadata.is_dir() { metadata.modified() } else { metadata.accessed() };
    time.ok()?.elapsed().ok()
}

/// Removes a directory's entries that are older than `limit`. An entry that cannot be removed is
/// left for the next time.
pub(crate) fn remove(directory: &Path, limit: Duration) {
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
            // The directory is renamed first, so that a crash cannot leave a partly removed
            // directory under the original name.
            let name = format!("{}{:x}", fs::TEMP_PREFIX, rand::random::<u64>());
            let renamed = directory.join(name);
            if std::fs::rename(&path, &renamed).is_ok() {
                let _ = fs::remove_tree(&renamed);
            }
        }
    }
}
