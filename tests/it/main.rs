//! Tests of the real program, against the real git, dpkg, apt, loader and systemd.

mod gates;
mod notifications;
mod packaging;
mod repository;
mod service;
mod support;
mod web;
