//! The program's exit statuses.

/// The exit status of a command that has already printed its result.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    /// The command line or the config is wrong.
    Usage = 2,
}

impl Exit {
    /// Returns `Done` on success, and otherwise `Failed`.
    pub fn done_if(success: bool) -> Self {
        if success { Self::Done } else { Self::Failed }
    }
}
