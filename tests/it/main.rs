//! Tests of the real program, against the real git, dpkg, apt, loader and systemd.

mod daemon;
mod executors;
mod faults;
mod gates;
mod landing;

mod model;
mod notifications;
mod packaging;
mod release;
mod repository;
mod runs;
mod service;
mod stacks;
mod support;
mod targets;
mod upgrade;
mod web;
