//! Tests of the real binary, over real sockets. Each starts its own daemon on a free port.

mod cli;
mod cli_support;
mod cli_transfer;
mod cli_watch;
mod config;
mod config_migrations;
mod smoke;
mod support;
