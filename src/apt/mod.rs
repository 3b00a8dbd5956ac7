//! The signed APT repository.
