//! Landing the bump commit and the tag on the remote, directly or through a review.

pub mod bump_commit;
pub mod proposal;
pub mod push;
pub mod review;
pub mod review_branch;
