//! Exit statuses.

/// How a command ended that has printed its result.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
}

impl Exit {
    pub fn done_if(success: bool) -> Self {
        if success { Self::Done } else { Self::Failed }
    }
}
