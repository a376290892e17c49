//! Tests of the real binary, over real sockets. Each starts its own daemon on a free port.

mod smoke;
mod support;
