//! Proof that a release keeps its ABI, installs, upgrades and loads.
