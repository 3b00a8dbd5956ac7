//! Events, and their delivery.
