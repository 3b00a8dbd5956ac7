//! Gets the bump commit and the release tag onto the git remote, directly or through a review.
//!
//! During planning, [`bump_commit`] writes the commit into the local mirror. [`push`] has the bump
//! step, which pushes that commit, and the tag step, which ends a release.
//!
//! With `commit.land = "review"`, the bump step only reserves the number on the aside branch. The
//! [`review`] step then opens a review through [`proposal`], and waits for the merge.
//! [`review_branch`] makes sure that reusing a review branch loses nobody's work.

pub(crate) mod bump_commit;
pub mod proposal;
pub mod push;
pub mod review;
pub(crate) mod review_branch;
