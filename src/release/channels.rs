//! Moving releases between channels: promotion and rollback.
