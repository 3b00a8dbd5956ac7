//! End-to-end tests of the program, with the real git, dpkg, apt, dynamic loader and systemd.

mod customers;
mod daemon;
mod drivers;
mod errors;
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
