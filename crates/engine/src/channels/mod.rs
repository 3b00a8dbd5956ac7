//! Channel operations: promotions and rollbacks.

pub mod change;
pub mod downgrade;
pub mod operations;
pub mod plan;
pub mod promotion;
pub mod promotion_plan;
pub mod publication;
pub mod recovery;
pub mod requests;
pub mod rollback;
pub mod rollback_plan;
pub mod rolled_back;
pub mod selection;
