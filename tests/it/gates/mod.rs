//! The sandbox, the ABI gate and the install test.
