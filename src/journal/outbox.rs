//! Events and their deliveries.
