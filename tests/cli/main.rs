//! The `dungeon` binary, against the real server, a faulty link, a proxy and a mock.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod mock;
mod proxy;
mod relay;
mod support;

mod batch;
mod connection;
mod faults;
mod generate;
mod large;
mod load;
mod mismatch;
mod old_jobs;
mod replicas;
mod resume;
mod seeing;
mod slow;
mod solve;
mod statuses;
