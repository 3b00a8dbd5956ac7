//! The forms of commit message that notes are made from.
