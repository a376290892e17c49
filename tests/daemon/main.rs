//! Tests of the real binary, over real sockets. Each starts its own daemon on a free port.

mod agreement;
mod bad_input;
mod cli;
mod cli_support;
mod cli_transfer;
mod cli_watch;
mod complete;
mod config;
mod config_migrations;
mod follow;
mod http;
mod identity;
mod indexed_reads;
mod model;
mod permitted;
mod permitted_writes;
mod predicate_index;
mod protocol;
mod ready;
mod scripts;
mod smoke;
mod storage;
mod support;
mod sync;
mod tokens;
mod transactions;
